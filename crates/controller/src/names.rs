//! Legal object names and label values from text of any length.

use sha2::{Digest, Sha256};

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;
const HASH_DIGITS: usize = 16;

/// An object name of any length, cut to fit. Different names never give the same result.
pub fn object_name(name: &str) -> String {
    fit(name, MAX_NAME_BYTES)
}

/// Any text as a label value: itself where that is legal, else a legal form of it and a hash.
pub fn label_value(text: &str) -> String {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let trim = |text: &str| text.trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_owned();
    if text.chars().all(is_legal) && trim(text) == text {
        return fit(text, MAX_LABEL_BYTES);
    }
    let mut sanitized = text.replace(|c| !is_legal(c), "-");
    sanitized.truncate(MAX_LABEL_BYTES - HASH_DIGITS - 1);
    trim(&format!("{sanitized}-{}", hash(text)))
}

/// Whether this is a legal name for a namespace, and so one label of a host name.
pub fn is_dns_label(text: &str) -> bool {
    (1..=MAX_LABEL_BYTES).contains(&text.len())
        && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

/// Whether this is a legal name for most kinds of object, and so one segment of a path.
pub fn is_object_name(text: &str) -> bool {
    let is_part = |part: &str| {
        part.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
            && !(part.is_empty() || part.starts_with('-') || part.ends_with('-'))
    };
    text.len() <= MAX_NAME_BYTES && text.split('.').all(is_part)
}

/// A short digest for names. Stored objects are found by it, so it must never change.
pub fn hash(text: &str) -> String {
    let mut digits = hex::encode(Sha256::digest(text));
    digits.truncate(HASH_DIGITS);
    digits
}

/// A word that no other call gives, in this process or another.
pub fn unique() -> String {
    hash(&format!("{} {}", std::process::id(), jiff::Timestamp::now()))
}

/// Like [`object_name`], for a kind whose controller makes longer names or labels of it.
pub fn fit(text: &str, limit: usize) -> String {
    // Text that already looks like a result is cut again, or one could be named to hide another.
    let looks_cut = text.len() == limit
        && text.rsplit_once('-').is_some_and(|(_, tail)| {
            tail.len() == HASH_DIGITS && tail.bytes().all(|b| b.is_ascii_hexdigit())
        });
    if text.len() <= limit && !looks_cut {
        return text.to_owned();
    }
    let mut head = text[..text.floor_char_boundary(limit - HASH_DIGITS - 1)].to_owned();
    if head.ends_with('.') {
        // A dot may not stand before a dash.
        head.replace_range(head.len() - 1.., "-");
    }
    format!("{head}-{}", hash(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_fits_is_unchanged() {
        assert_eq!(object_name(&"a".repeat(253)), "a".repeat(253));
        assert_eq!(label_value("u1.medium"), "u1.medium");
        assert_eq!(label_value(""), "");
    }

    #[test]
    fn the_hash_is_the_start_of_sha256() {
        assert_eq!(hash("abc"), "ba7816bf8f01cfea");
    }

    #[test]
    fn long_names_stay_apart_and_legal() {
        let long = format!("{}.{}", "a".repeat(235), "b".repeat(30));
        let cut = object_name(&long);
        assert_eq!(cut.len(), 253);
        assert!(!cut.contains(".-"));
        assert_ne!(cut, object_name(&format!("{long}c")));
        assert_ne!(cut, object_name(&cut), "an object named after another's result");
    }

    #[test]
    fn any_text_becomes_a_legal_label_value() {
        for text in ["a b", "-a", "é", "/", &"x".repeat(64), &"é".repeat(80)] {
            let value = label_value(text);
            assert!(value.len() <= 63, "{value}");
            assert!(value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)));
            assert!(value.starts_with(|c: char| c.is_ascii_alphanumeric()), "{value}");
            assert!(value.ends_with(&hash(text)));
        }
    }
}
