//! Users' words in what tenantry prints.

use std::borrow::Cow;

/// Without the characters that move a terminal's cursor, or turn the text around them about.
pub fn visible(text: &str) -> Cow<'_, str> {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.contains(is_active) { text.replace(is_active, "\u{fffd}").into() } else { text.into() }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    let word = plain(word);
    candidates
        .into_iter()
        .map(|candidate| (plain(candidate), candidate))
        .filter(|(plain, _)| plain.len().abs_diff(word.len()) <= 2)
        .map(|(plain, candidate)| (strsim::damerau_levenshtein(&word, &plain), candidate))
        .filter(|&(distance, candidate)| distance <= if candidate.len() > 5 { 2 } else { 1 })
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}
