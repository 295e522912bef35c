//! How other parts of the operator learn a tenant's paths.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};

use super::plan::Plan;
use super::probes::ProbeRequest;
use crate::service::SpecError;
use crate::survey::Tenant;

/// The newest surveys. Cheap to clone.
#[derive(Clone)]
pub struct Surveys {
    pub(super) plans: watch::Receiver<Option<Arc<Plan>>>,
    pub(super) probe_requests: mpsc::UnboundedSender<ProbeRequest>,
}

/// Why a namespace has no paths. A survey is a moment behind the cluster, so any of these may
/// be out of date for a namespace or a SharedService that has just been made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("the paths have not been worked out: the cluster's objects are not all known")]
    NotSurveyed,
    #[error("the SharedService does not exist")]
    NoSuchService,
    #[error("the SharedService is invalid")]
    InvalidSpec(#[source] SpecError),
    #[error("the namespace is not among the consumers of the SharedService")]
    NotAConsumer,
    #[error("a pod is trying the path")]
    Probing,
}

impl Surveys {
    pub fn tenant(&self, service: &str, namespace: &str) -> Result<Tenant, Unavailable> {
        let plan = self.plans.borrow().clone().ok_or(Unavailable::NotSurveyed)?;
        let surveyed = plan.services.get(service).ok_or(Unavailable::NoSuchService)?;
        let survey =
            surveyed.survey.as_ref().map_err(|error| Unavailable::InvalidSpec(error.clone()))?;
        survey.tenants.get(namespace).cloned().ok_or(Unavailable::NotAConsumer)
    }

    /// Like [`Self::tenant`], once a probe that began at `since` or later has ended, if the service
    /// has probes. Asking starts one. If no pod can run, policy alone decides.
    pub fn proven(
        &self,
        service: &str,
        namespace: &str,
        since: Timestamp,
    ) -> Result<Tenant, Unavailable> {
        let tenant = self.tenant(service, namespace)?;
        if tenant.is_settled_since(since) {
            return Ok(tenant);
        }
        // The receiver goes only when the operator does.
        let _ = self.probe_requests.send(ProbeRequest {
            service: service.to_owned(),
            namespace: namespace.to_owned(),
            since,
        });
        Err(Unavailable::Probing)
    }

    /// Completes when there is a newer survey; never, once the part has stopped.
    pub async fn changed(&mut self) {
        if self.plans.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}
