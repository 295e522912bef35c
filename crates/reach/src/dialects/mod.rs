//! One reader for each policy language. Each validates as its enforcer does, and yields the one
//! [`Policy`](crate::model::policy::Policy) form that the engine evaluates.

pub(crate) mod cilium;
pub(crate) mod kubernetes;
pub(crate) mod mesh;
pub(crate) mod unevaluated;
