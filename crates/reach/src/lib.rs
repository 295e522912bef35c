//! Works out whether a connection opens under network policy, why not, and the smallest fix.
//!
//! Kubernetes objects are reduced to [`Resource`]s and joined into a [`Cluster`]. A [`Route`] is
//! where a target leads in that cluster: through DNS, Services and proxies to pods. On each link
//! of it, the sender's egress and the receiver's ingress decide. Where they need a fact that the
//! input lacks, they are evaluated once for each possible answer, and the verdict is
//! [`Verdict::Depends`] unless all runs agree. No packet is sent, and no name is looked up.
//!
//! Each module uses only those in the rows below it:
//!
//! ```text
//! isolation                  which tenants reach which
//! expect, fix, faults        tables of expectations | policies that open a path | faulty policies
//! connections                every pair, and what a change opens and closes
//! answer                     a verdict with its reasons
//! trace                      one client along one route
//! route                      where a target leads
//! engine                     what one end's policies decide
//! cluster                    all objects, joined and indexed
//! read                       Kubernetes objects in
//! dialects                   NetworkPolicy and Cilium policies in
//! fields, model              checked access to YAML fields | the data types
//! ```
//!
//! ```
//! use tenantry_manifests::Input;
//! use tenantry_reach::{Blocker, Resource, Settings, Source, Cluster};
//!
//! let input = Input::from_text("cluster.yaml", "
//! {kind: Pod, metadata: {name: s3, namespace: storage, labels: {app: s3}}}
//! ---
//! {kind: NetworkPolicy, metadata: {name: deny, namespace: tenant}, spec: {policyTypes: [Egress]}}
//! ");
//! let cluster = Cluster::new(Resource::read_all(&input), Settings::default());
//! let tenant = Source::EveryPod("tenant".into());
//! let route = cluster.route(&tenant, &"storage/s3:8333".parse()?)?;
//!
//! assert_eq!(route.judge(&tenant)?.blocked_by, [Blocker::Egress]);
//! let policies = route.fix(&tenant)?.policies(|_| "allow-to-s3".into());
//! assert_eq!(policies[0].namespace, "tenant");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod answer;
mod cluster;
mod connections;
mod dialects;
mod engine;
mod expect;
mod faults;
mod fields;
mod fix;
mod isolation;
mod model;
mod read;
mod route;
mod trace;

pub use answer::{Answer, Hop, Reason, RuleRef, Ruling};
pub use cluster::Cluster;
pub use connections::open_ports::OpenPorts;
pub use connections::{Changes, Connections, Diff, ListedConnection, Peers};
pub use expect::{Checked, Expectations};
pub use faults::{Fault, FaultKind, Operators};
pub use fix::{Fix, Influence, Manifest};
pub use isolation::{
    Exception, Isolation, Leak, Passage, SharedPath, Summary, Tenancy, Unprotected,
};
pub use model::error::{Error, Problem};
pub use model::lists::{counted, some_of};
pub use model::objects::{ObjectRef, PodChoice};
pub use model::policy::Direction;
pub use model::ports::{Port, PortChoice, PortRange, PortSet, Protocol};
pub use model::resource::Resource;
pub use model::settings::{CiliumRelease, Cni, Settings};
pub use model::verdict::{Blocker, Purpose, Verdict};
pub use route::Route;
pub use route::target::{Source, Target};
