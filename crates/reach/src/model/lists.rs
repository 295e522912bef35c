//! Lists and names in messages.

use std::fmt::{self, Display};

/// `a`, `a and b`, or `a and 5 more`.
pub(crate) fn abridge(names: &[String]) -> String {
    match names {
        [first, _, _, ..] => format!("{first} and {} more", names.len() - 1),
        _ => names.join(" and "),
    }
}

/// Without repeats, in the order of first appearance.
pub(crate) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

/// `a, b, c`, or `a, b, c and 5 more` of `total`.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>, total: usize) -> String {
    const SHOWN: usize = 3;
    let shown: Vec<_> =
        names.into_iter().take(SHOWN).map(|name| name.as_ref().to_owned()).collect();
    match total.saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Whether one word looks like a typing error for another. `db1` for `db2` does not.
pub(crate) fn is_misspelt(word: &str, meant: &str) -> bool {
    let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    meant.len() > 2
        && letters(word) != letters(meant)
        && tenantry_manifests::nearest(word, [meant]).is_some()
}

/// Mermaid reads quotes, HTML and Markdown in a label; as entity codes they stay text.
pub(crate) fn mermaid_text(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        text.chars().try_for_each(|c| match c {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | '.' | '[' | ']' | ' ' | ',' => {
                write!(f, "{c}")
            }
            _ => write!(f, "#{};", u32::from(c)),
        })
    })
}

/// `1 pair`, `2 pairs`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
