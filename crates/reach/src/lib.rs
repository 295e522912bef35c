//! Whether a connection opens under network policy, why not, and the smallest fix. No I/O.
//!
//! ```text
//! Object --read--> Resource --> World --route--> Route --judge--> Answer
//!                                 |                 `----fix----> Fix
//!                                 `--connections--> Connections
//! ```
//!
//! A [`Route`] is where a target leads: through DNS, Services and Ingresses to pods. On each link
//! the sender's egress and the receiver's ingress decide. Where they need a fact that the input
//! lacks, they are run once for each possible answer, and the verdict is [`Verdict::Depends`]
//! unless all runs agree.
//!
//! ```
//! use tenantry_manifests::Input;
//! use tenantry_reach::{Blocker, Resource, Settings, Source, World};
//!
//! let input = Input::from_text("cluster.yaml", "
//! {kind: Pod, metadata: {name: s3, namespace: storage, labels: {app: s3}}}
//! ---
//! {kind: NetworkPolicy, metadata: {name: shut, namespace: tenant}, spec: {policyTypes: [Egress]}}
//! ");
//! let world = World::new(Resource::read_all(&input)?, Settings::default());
//! let tenant = Source::EveryPod("tenant".into());
//! let route = world.route(&tenant, &"storage/s3:8333".parse()?)?;
//!
//! assert_eq!(route.judge(&tenant)?.blocked_by, [Blocker::Egress]);
//! let policies = route.fix(&tenant)?.policies(|_| "allow-to-s3".into());
//! assert_eq!(policies[0].namespace, "tenant");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod answer;
mod connections;
mod decide;
mod dns_name;
mod error;
mod expect;
mod explain;
mod fix;
mod identity;
mod index;
mod journey;
mod matching;
mod nearest_miss;
mod objects;
mod party;
mod policy;
mod ports;
mod read;
mod render;
mod route;
mod selector;
mod settings;
mod target;
mod unknowns;
mod world;

pub use answer::{Answer, Blocker, Hop, Purpose, Reason, RuleRef, Ruling, Verdict};
pub use connections::{Connection, Connections, ListedPeer, Openness, PeerSort};
pub use error::{Error, Problem};
pub use expect::{Checked, Expectations};
pub use fix::{Fix, Manifest};
pub use objects::ObjectRef;
pub use policy::Direction;
pub use ports::{Port, PortChoice, PortRange, PortSet, Protocol};
pub use read::Resource;
pub use render::ListedConnection;
pub use route::Route;
pub use settings::{CiliumRelease, Cni, Settings};
pub use target::{Source, Target};
pub use world::World;
