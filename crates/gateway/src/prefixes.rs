//! Which part of the bucket belongs to which tenant.

use percent_encoding::percent_decode_str;
use tenantry_controller::names::is_dns_label;

/// The operator's own objects. No namespace's name begins with a dot, so this is no tenant's.
pub const OPERATOR_PREFIX: &str = ".tenantry/";

/// FoundationDB and Velero keep every tenant's objects under these names, so a namespace that has
/// one of them cannot own its prefix.
pub const RESERVED_NAMESPACES: [&str; 3] = ["backups", "data", "velero"];

const MAX_KEY_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the namespace {0} gets no key to the backup gateway, as other tenants' backups are stored \
     under {0}/ in the bucket: use a namespace of another name, or give it a bucket of its own"
)]
pub struct ReservedNamespace(String);

/// The folders that a namespace owns, each with its final slash. The last two are FoundationDB's.
pub fn of(namespace: &str) -> Result<[String; 3], ReservedNamespace> {
    if RESERVED_NAMESPACES.contains(&namespace) {
        return Err(ReservedNamespace(namespace.to_owned()));
    }
    Ok(["", "data/", "backups/"].map(|parent| format!("{parent}{namespace}/")))
}

/// The namespace in whose folders this key or prefix is, if any.
pub fn owner(key: &str) -> Option<&str> {
    let below = key.strip_prefix("data/").or_else(|| key.strip_prefix("backups/")).unwrap_or(key);
    let (namespace, _) = below.split_once('/')?;
    (is_dns_label(namespace) && !RESERVED_NAMESPACES.contains(&namespace)).then_some(namespace)
}

/// Whether every store takes this key to mean the same object. Some resolve `..`, join `//`, read
/// a backslash as a slash, trim spaces from a segment, or decode a key once more than they should.
pub fn is_canonical(key: &str) -> bool {
    let lower = key.to_ascii_lowercase();
    let decoded = percent_decode_str(key).decode_utf8_lossy();
    let mut segments = decoded.strip_suffix('/').unwrap_or(&decoded).split('/');
    key.len() <= MAX_KEY_BYTES
        && !key.contains(|c: char| c.is_control() || c == '\\')
        && !["%2e", "%2f", "%5c", "%25"].iter().any(|escape| lower.contains(escape))
        && segments.all(|segment| !matches!(segment.trim(), "" | "." | ".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_owns_its_own_folders_and_no_others() {
        for folder in of("shop").unwrap() {
            assert_eq!(owner(&folder), Some("shop"));
        }
        assert_eq!(owner("shop-dev/a"), Some("shop-dev"));
        for key in ["shop", "data/shop", "data/data/a", "velero/a/b", OPERATOR_PREFIX, "/shop/"] {
            assert_eq!(owner(key), None, "{key}");
        }
        for namespace in RESERVED_NAMESPACES {
            assert!(of(namespace).is_err());
        }
    }
}
