//! What every command that judges network policy must be told about the cluster.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tenantry_reach::{CiliumRelease, Cni, Settings};

#[derive(Clone, clap::Args)]
pub(crate) struct NetworkArgs {
    /// Whose reading of the policies counts [default: cilium if there is a Cilium policy]
    #[arg(long, env = "TENANTRY_CNI")]
    #[arg(value_parser = PossibleValuesParser::new(["kubernetes", "cilium"]).try_map(|name| name.parse::<Cni>()))]
    cni: Option<Cni>,

    /// 1.17, 1.18, 1.19 or main [default: all, and `depends` where they differ]
    #[arg(long, env = "TENANTRY_CILIUM_VERSION", value_name = "VERSION")]
    cilium_version: Option<CiliumRelease>,

    /// The DNS domain of the cluster's Services [default: cluster.local, or the one in the name]
    #[arg(long, env = "TENANTRY_CLUSTER_DOMAIN", value_name = "DOMAIN")]
    cluster_domain: Option<String>,
}

impl NetworkArgs {
    pub(crate) fn settings(&self) -> Settings {
        Settings {
            cni: self.cni.or(self.cilium_version.map(|_| Cni::Cilium)),
            cilium_release: self.cilium_version,
            cluster_domain: self.cluster_domain.clone(),
            like_netpol_analyzer: false,
        }
    }
}
