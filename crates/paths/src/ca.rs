//! Reading the private CA that an endpoint names.

use tenantry_controller::kinds::{CONFIG_MAPS, SECRETS};
use tenantry_controller::{ApiError, Key, Writer};
use tenantry_net::parse_ca;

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
            CaKind::Secret => &SECRETS,
            CaKind::ConfigMap => &CONFIG_MAPS,
        };
        let key = Key::new(&*self.namespace, &*self.name);
        let object = writer.get(resource, &key).await?.ok_or(CaError::Missing)?;
        let bytes = match self.kind {
            CaKind::Secret => object.secret_value(&self.key),
            CaKind::ConfigMap => {
                object.fields.get("data").and_then(|data| data[&self.key].as_str()).map(Vec::from)
            }
        };
        let pem = tenantry_text::decode(&bytes.unwrap_or_default()).ok();
        pem.as_deref().and_then(certificates).ok_or(CaError::NoCertificate)
    }
}

/// Only the certificates: a file that has the CA's private key beside them must not pass it on.
fn certificates(pem: &str) -> Option<String> {
    let blocks = pem.split(BEGIN).skip(1).filter_map(|rest| Some(rest.split_once(END)?.0));
    let lines =
        blocks.flat_map(|block| [BEGIN].into_iter().chain(block.split_whitespace()).chain([END]));
    let pem: String = lines.flat_map(|line| [line, "\n"]).collect();
    parse_ca(&pem).is_ok().then_some(pem)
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
