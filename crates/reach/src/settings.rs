//! What the manifests do not say about a cluster.

use std::fmt;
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
}

/// Whose reading of the policies counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cni {
    Kubernetes,
    Cilium,
}

impl FromStr for Cni {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "kubernetes" => Ok(Self::Kubernetes),
            "cilium" => Ok(Self::Cilium),
            _ => Err("use kubernetes or cilium"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CiliumRelease {
    V1_17,
    V1_18,
    V1_19,
    /// The development branch after 1.19.
    Main,
}

impl CiliumRelease {
    pub const ALL: [Self; 4] = [Self::V1_17, Self::V1_18, Self::V1_19, Self::Main];
}

impl fmt::Display for CiliumRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["1.17", "1.18", "1.19", "main"][*self as usize])
    }
}

impl FromStr for CiliumRelease {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let minor = text.trim_start_matches('v').split('.').take(2).collect::<Vec<_>>().join(".");
        let found = Self::ALL.into_iter().find(|release| release.to_string() == minor);
        found.ok_or("use 1.17, 1.18, 1.19 or main")
    }
}
