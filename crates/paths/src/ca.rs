//! Reading the private CA that an endpoint names.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::ApiResource;
use tenantry_cluster::endpoint::{parse_ca, pem_text};
use tenantry_cluster::{ApiError, Key, Writer};

use crate::api::{Ca, CaKind};

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// The text names nothing of the platform's, so a tenant may read it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CaError {
    #[error("the endpoint's CA cannot be read")]
    Api(#[from] ApiError),
    #[error("the object that should hold the endpoint's CA does not exist")]
    Missing,
    #[error("the key that should hold the endpoint's CA holds no PEM certificate")]
    NoCertificate,
}

impl Ca {
    /// As PEM, which is fit to hand to a tenant.
    pub async fn read(&self, writer: &Writer) -> Result<String, CaError> {
        let resource = match self.kind {
            CaKind::Secret => ApiResource::erase::<Secret>(&()),
            CaKind::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
        };
        let key = Key::new(&*self.namespace, &*self.name);
        let object = writer.get(&resource, &key).await?.ok_or(CaError::Missing)?;
        let value = object.fields.get("data").and_then(|data| data[&self.key].as_str());
        let bytes = match (self.kind, value.unwrap_or_default()) {
            (CaKind::Secret, encoded) => BASE64_STANDARD.decode(encoded).unwrap_or_default(),
            (CaKind::ConfigMap, text) => text.into(),
        };
        certificates(&String::from_utf8_lossy(&pem_text(&bytes))).ok_or(CaError::NoCertificate)
    }
}

/// Only the certificates: a file that has the CA's private key beside them must not pass it on.
fn certificates(pem: &str) -> Option<String> {
    let blocks = pem.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    let lines =
        blocks.flat_map(|block| [BEGIN].into_iter().chain(block.split_whitespace()).chain([END]));
    let pem: String = lines.flat_map(|line| [line, "\n"]).collect();
    parse_ca(pem.as_bytes()).is_ok().then_some(pem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_certificates_are_passed_on() {
        let clean = format!("{BEGIN}\nQUJD\n{END}\n");
        let key = "-----BEGIN PRIVATE KEY-----\nREVG\n-----END PRIVATE KEY-----\n";
        let saved = format!("\u{feff}{key}{clean}{key}{clean}").replace('\n', "\r\n");
        assert_eq!(certificates(&saved), Some(clean.repeat(2)));
        assert_eq!(certificates(key), None);
    }
}
