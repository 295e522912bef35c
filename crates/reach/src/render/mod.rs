//! Results as text.

mod answer;
mod connections;
mod fix;

pub use self::connections::ListedConnection;
use crate::settings::Cni;
use crate::world::World;

impl World {
    /// Says whose reading of the policies was used, and whether that was the user's choice.
    pub fn describe_cni(&self) -> String {
        let (name, sign) = match (self.cni, self.settings.cilium_release) {
            (Cni::Kubernetes, _) => ("Kubernetes specifies".to_owned(), "no"),
            (Cni::Cilium, None) => ("Cilium 1.17 and later enforce".to_owned(), "a"),
            (Cni::Cilium, Some(release)) => (format!("Cilium {release} enforces"), "a"),
        };
        match self.settings.cni {
            Some(_) => format!("Judged as {name} it."),
            None => format!("Judged as {name} it (assumed: the input has {sign} Cilium policy)."),
        }
    }
}
