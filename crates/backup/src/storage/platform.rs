//! What the operator knows of the platform's bucket.

use jiff::Timestamp;
use tenantry_controller::Key;
use tenantry_gateway::source::CA_KEY;
use tenantry_paths::{Ca, CaKind, Surveys, Tenant, Unavailable};

use crate::api::{Reader, Reason, Result};
use crate::settings::Settings;

#[derive(Clone, Copy)]
pub(crate) struct Platform<'a> {
    pub api: Reader<'a>,
    pub settings: &'a Settings,
    pub surveys: Option<&'a Surveys>,
}

impl Platform<'_> {
    /// The CA in a Secret that a flag names, as PEM.
    pub(crate) async fn ca_in(&self, secret: Option<&Key>) -> Result<Option<String>> {
        let Some(Key { namespace, name }) = secret else { return Ok(None) };
        let (namespace, name, key) = (namespace.to_string(), name.to_string(), CA_KEY.to_owned());
        let pem = self.api.ca(&Ca { kind: CaKind::Secret, namespace, name, key }).await;
        pem.map(Some).map_err(|error| Reason::CredentialsProjectionPending.wait(error.to_string()))
    }

    /// A namespace's network paths to the bucket. With a time, as a probe since then found them.
    pub(crate) fn paths(
        &self,
        namespace: &str,
        probed_since: Option<Timestamp>,
    ) -> Result<Tenant, Unavailable> {
        let service = self.settings.service.as_deref();
        let (service, surveys) = service.zip(self.surveys).ok_or(Unavailable::NotSurveyed)?;
        match probed_since {
            Some(since) => surveys.proven(service, namespace, since),
            None => surveys.tenant(service, namespace),
        }
    }
}
