//! Whether the API server serves a kind.

use std::time::Duration;

use kube::Client;
use kube::core::ApiResource;

use crate::error::ApiError;

const DEADLINE: Duration = Duration::from_secs(10);

/// The server refuses before it looks the kind up, so after a refusal only discovery can tell.
/// The core group's kinds are always there.
pub(crate) async fn is_absent(client: &Client, resource: &ApiResource, error: &ApiError) -> bool {
    if error.code != Some(403) {
        return error.is_not_found();
    }
    if resource.group.is_empty() {
        return false;
    }
    let served = client.list_api_group_resources(&resource.api_version);
    match tokio::time::timeout(DEADLINE, served).await {
        Ok(Ok(served)) => served.resources.iter().all(|served| served.name != resource.plural),
        Ok(Err(error)) => ApiError::from(error).is_not_found(),
        Err(_) => false,
    }
}
