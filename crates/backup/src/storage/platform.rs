//! What the operator knows of the platform's bucket.

use jiff::Timestamp;
use tenantry_paths::{Surveys, Tenant, Unavailable};

use crate::api::Reader;
use crate::settings::Settings;

#[derive(Clone, Copy)]
pub(crate) struct Platform<'a> {
    pub api: Reader<'a>,
    pub settings: &'a Settings,
    pub surveys: Option<&'a Surveys>,
}

impl Platform<'_> {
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
