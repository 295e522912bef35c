//! What the manifests do not say about a cluster.

use std::str::FromStr;

use serde::Serialize;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `None` is Cilium if the input holds a Cilium policy, else Kubernetes.
    pub cni: Option<Cni>,
    /// `None` judges under every release, and the verdict is `depends` where they differ.
    pub cilium_release: Option<CiliumRelease>,
    /// `None` is `cluster.local`, or the domain that the name of a Service in the input ends in.
    pub cluster_domain: Option<String>,
    /// Where Kubernetes leaves the choice to the plugin, read policy as netpol-analyzer does: an
    /// `ipBlock` matches no pod, and a pod on the host network is like any other.
    pub like_netpol_analyzer: bool,
}

/// Whose reading of the policies counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", parse_err_ty = String, parse_err_fn = unknown_cni)]
pub enum Cni {
    Kubernetes,
    Cilium,
}

fn unknown_cni(_: &str) -> String {
    "use kubernetes or cilium".to_owned()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum CiliumRelease {
    #[strum(to_string = "1.17")]
    V1_17,
    #[strum(to_string = "1.18")]
    V1_18,
    #[strum(to_string = "1.19")]
    V1_19,
    /// The development branch after 1.19.
    #[strum(to_string = "main")]
    Main,
}

impl CiliumRelease {
    pub const ALL: [Self; 4] = [Self::V1_17, Self::V1_18, Self::V1_19, Self::Main];
}

impl FromStr for CiliumRelease {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let minor = text.trim_start_matches('v').split('.').take(2).collect::<Vec<_>>().join(".");
        let found = Self::ALL.into_iter().find(|release| release.to_string() == minor);
        found.ok_or("use 1.17, 1.18, 1.19 or main")
    }
}
