//! age keys: the platform's, and the tenants' that are derived from it.
#![expect(deprecated, reason = "the age that distributions ship opens only X25519 keys")]

use std::fmt;
use std::str::FromStr;

use age::x25519;
use hkdf::Hkdf;
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

/// Part of the stored format: with another label, no earlier backup could be restored.
const DERIVATION_LABEL: &str = "tenantry.io/backup-key/v1";

/// A private key.
#[derive(Clone)]
pub struct Identity(x25519::Identity);

/// A public key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipient(x25519::Recipient);

/// The text never quotes the input, which may be a private key.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum KeyError {
    #[error("it holds no key; make one with age-keygen")]
    NoIdentity,
    #[error("line {0} is not an X25519 key (AGE-SECRET-KEY-1...), as age-keygen makes by default")]
    Identity(usize),
    #[error("expected an X25519 public key (age1...)")]
    Recipient,
}

impl Identity {
    /// The keys in a file as `age-keygen` writes it: one a line, and comments. There is at least one.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, KeyError> {
        let lines = (1..).zip(text.lines().map(str::trim));
        let identities = lines
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
            .map(|(number, line)| line.parse().map(Self).map_err(|_| KeyError::Identity(number)))
            .collect::<Result<Vec<_>, _>>()?;
        if identities.is_empty() { Err(KeyError::NoIdentity) } else { Ok(identities) }
    }

    /// The key of one tenant. It tells nothing of this key, nor of another tenant's.
    pub fn derive(&self, tenant: &str) -> Self {
        let mut secret = [0; 32];
        Hkdf::<Sha256>::new(
            Some(DERIVATION_LABEL.as_bytes()),
            self.text().expose_secret().as_bytes(),
        )
        .expand(tenant.as_bytes(), &mut secret)
        .expect("HKDF can make 32 bytes");
        let prefix = bech32::Hrp::parse_unchecked("AGE-SECRET-KEY-");
        let text = bech32::encode_upper::<bech32::Bech32>(prefix, &secret).expect("32 bytes fit");
        Self(text.parse().expect("any 32 bytes are an X25519 key"))
    }

    pub fn recipient(&self) -> Recipient {
        Recipient(self.0.to_public())
    }

    /// `AGE-SECRET-KEY-1...`
    pub fn text(&self) -> SecretString {
        self.0.to_string().expose_secret().into()
    }

    pub(crate) fn as_age(&self) -> &dyn age::Identity {
        &self.0
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the private key of {}", self.recipient())
    }
}

impl Recipient {
    pub(crate) fn as_age(&self) -> &dyn age::Recipient {
        &self.0
    }
}

impl FromStr for Recipient {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        text.trim().parse().map(Self).map_err(|_| KeyError::Recipient)
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes 0 to 31.
    const PLATFORM: &str =
        "AGE-SECRET-KEY-1QQQSYQCYQ5RQWZQFPG9SCRGWPUGPZYSNZS23V9CCRYDPK8QARC0SWRYDWG";

    /// The expected key was computed apart from this code, by RFC 5869 and BIP 173.
    #[test]
    fn a_tenant_s_key_stays_the_same_in_every_version() {
        let platform =
            &Identity::parse_all(&format!("# created: today\n\n{PLATFORM}\n")).unwrap()[0];
        let expected = "AGE-SECRET-KEY-1QA7UTA370ZZME56JY0QZ7QZCLGDAKU2E23A0AV0LDJK4SC8N0AWQ7Z42TT";
        assert_eq!(platform.derive("shop/1").text().expose_secret(), expected);
        assert_ne!(platform.derive("shop/2").recipient(), platform.derive("shop/1").recipient());
    }

    #[test]
    fn a_bad_key_is_named_by_its_line_alone() {
        let error = Identity::parse_all(&format!("# key\n{}", &PLATFORM[..70])).unwrap_err();
        assert_eq!(error, KeyError::Identity(2));
        assert_eq!(Identity::parse_all("# empty\n").unwrap_err(), KeyError::NoIdentity);
    }
}
