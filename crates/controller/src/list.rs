//! Reading a kind once, for commands that ask a question and end.

use std::time::Duration;

use kube::Client;
use kube::api::ListParams;
use kube::core::{DynamicObject, ListMeta, Request, Resource};
use serde::Deserialize;

use crate::discovery::is_absent;
use crate::error::ApiError;
use crate::object::Object;
use crate::watch::{Need, WatchSpec};

const PAGE_SIZE: u32 = 500;
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("cannot list {plural}{}", if .source.is_not_found() { ", whose CRD is not installed" } else { "" })]
pub struct ListError {
    plural: &'static str,
    source: ApiError,
}

impl ListError {
    /// The server is there and knows the account, which lacks the right.
    pub fn is_forbidden(&self) -> bool {
        self.source.code == Some(403)
    }
}

impl From<ListError> for ApiError {
    fn from(error: ListError) -> Self {
        error.source
    }
}

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Vec<Object>,
}

/// Hands over each object of a kind. A kind that is not required and not installed has none.
pub async fn list(
    client: &Client,
    spec: &WatchSpec,
    each: impl FnMut(Object),
) -> Result<(), ListError> {
    list_in(client, spec, None, each).await
}

/// Like [`list`], in one namespace if it is given one.
pub async fn list_in(
    client: &Client,
    spec: &WatchSpec,
    namespace: Option<&str>,
    mut each: impl FnMut(Object),
) -> Result<(), ListError> {
    let failed = |source| ListError { plural: &spec.resource.plural, source };
    let collection = Request::new(DynamicObject::url_path(spec.resource, namespace));
    let mut parameters = ListParams {
        label_selector: spec.label_selector.clone(),
        field_selector: spec.field_selector.clone(),
        limit: Some(PAGE_SIZE),
        ..ListParams::default()
    };
    loop {
        let request = async {
            client
                .request::<Page>(collection.list(&parameters).map_err(kube::Error::BuildRequest)?)
                .await
        };
        let page = match within_deadline(request).await {
            Ok(page) => page,
            Err(error)
                if spec.need != Need::Required
                    && is_absent(client, spec.resource, &error).await =>
            {
                return Ok(());
            }
            Err(error) => return Err(failed(error)),
        };
        page.items.into_iter().for_each(&mut each);
        parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if parameters.continue_token.is_none() {
            return Ok(());
        }
    }
}

async fn within_deadline<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    Ok(tokio::time::timeout(DEADLINE, request).await.map_err(|_| ApiError::timed_out())??)
}
