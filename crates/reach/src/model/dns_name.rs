//! The name patterns of `toFQDNs` and of DNS rules.

use std::fmt;

/// Lower case, without the final dot.
pub(crate) fn canonical(name: &str) -> String {
    name.trim().trim_end_matches('.').to_ascii_lowercase()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NamePattern(String);

impl NamePattern {
    pub(crate) fn new(pattern: &str) -> Self {
        Self(canonical(pattern))
    }

    /// `*` stays within one label, unless it is the whole pattern. A leading `**.` is one label or more.
    pub(crate) fn matches(&self, name: &str) -> bool {
        if self.0.bytes().all(|byte| byte == b'*') {
            return !self.0.is_empty();
        }
        let (mut patterns, mut labels) = (self.0.rsplit('.').peekable(), name.rsplit('.'));
        while let Some(pattern) = patterns.next() {
            let Some(label) = labels.next() else { return false };
            if pattern == "**" && patterns.peek().is_none() {
                return true;
            }
            if !glob_matches(pattern, label) {
                return false;
            }
        }
        labels.next().is_none()
    }

    /// Whether a match needs `**.` to span labels. Before Cilium 1.19 it is the same as `*.`.
    pub(crate) fn spans_labels_of(&self, name: &str) -> bool {
        self.0.starts_with("**.") && name.split('.').count() > self.0.split('.').count()
    }

    /// A name that the pattern matches, and that a narrower one is unlikely to.
    pub(crate) fn example(&self) -> String {
        self.0.replace("**", "_._").replace('*', "_")
    }
}

/// `*` stands for any text.
pub(crate) fn glob_matches(pattern: &str, label: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == label };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = label.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}

impl fmt::Display for NamePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_keep_to_their_labels() {
        for (pattern, name, expected) in [
            ("*", "a.b.c", true),
            ("API.Example.com.", "api.example.com", true),
            ("*.example.com", "example.com", false),
            ("*.example.com", "a.b.example.com", false),
            ("*example.com", "example.com", true),
            ("s3-*-*.example.com", "s3-eu-1.example.com", true),
            ("s3-*-*.example.com", "s3-eu.example.com", false),
            ("ab*ba.com", "aba.com", false),
            ("**.example.com", "a.b.example.com", true),
            ("**.example.com", "example.com", false),
            ("a.**.com", "a.b.c.com", false),
        ] {
            assert_eq!(NamePattern::new(pattern).matches(name), expected, "{pattern} on {name}");
        }
    }
}
