//! Lists one kind of object, and reports a list that failed as not checked.

use futures::future::join_all;
use kube::core::ApiResource;
use tenantry_controller::connect::Client;
use tenantry_controller::{ListError, Need, Object, WatchSpec};
use tenantry_findings::{Place, Report};
use tenantry_net::with_causes;

/// A kind that is not installed has no objects. One that cannot be listed may have any.
pub(crate) type Listed<T> = Result<T, ListError>;

/// The objects of several kinds, each of which may have been refused.
#[derive(Default)]
pub(crate) struct ListedKinds {
    objects: Vec<Object>,
    errors: Vec<ListError>,
}

impl ListedKinds {
    pub(crate) async fn take(client: &Client, kinds: Vec<&'static ApiResource>) -> Self {
        let mut all = Self::default();
        for listed in join_all(kinds.into_iter().map(|kind| list(client, kind, Some))).await {
            match listed {
                Ok(objects) => all.objects.extend(objects),
                Err(error) => all.errors.push(error),
            }
        }
        all
    }

    /// What was listed. For each kind that was not, `what` is reported as not checked.
    pub(crate) fn or_skip(&self, what: &str, report: &mut Report) -> &[Object] {
        for error in &self.errors {
            skip(what, with_causes(error), report);
        }
        &self.objects
    }
}

pub(crate) async fn list<T>(
    client: &Client,
    resource: &'static ApiResource,
    keep: impl Fn(Object) -> Option<T>,
) -> Listed<Vec<T>> {
    let (spec, mut kept) = (WatchSpec::all(resource, Need::IfInstalled), Vec::new());
    tenantry_controller::list(client, &spec, |object| kept.extend(keep(object))).await?;
    Ok(kept)
}

/// What was listed. If it could not be, `what` is reported as not checked.
pub(crate) fn or_skip<T, E: std::borrow::Borrow<ListError>>(
    listed: Result<T, E>,
    what: &str,
    report: &mut Report,
) -> Option<T> {
    listed.map_err(|error| skip(what, with_causes(error.borrow()), report)).ok()
}

pub(crate) fn skip(what: &str, reason: String, report: &mut Report) {
    report.skip(Place::Named(what.to_owned()), reason);
}
