//! The Go templates in an alert's labels and annotations: whether they parse, and what they print.

mod syntax;
mod tokens;

use std::collections::HashSet;
use std::ops::Range;

use tenantry_manifests::nearest;

pub(crate) use syntax::{needs_vmalert, syntax_error};
use tokens::{Action, Kind, actions};

/// Whether an action only decides what is printed.
fn is_control(action: &Action<'_>) -> bool {
    matches!(action.keyword(), "if" | "else" | "with" | "range")
}

/// The labels that a template prints, less those that it takes care to test first.
pub(crate) fn printed_labels(template: &str) -> Vec<(&str, Range<usize>)> {
    let (mut printed, mut tested) = (Vec::new(), HashSet::new());
    // Within a query's results `.Labels` is another series'.
    let is_rebound = template.contains("query");
    for action in actions(template).unwrap_or_default() {
        let tokens = &action.tokens;
        let is_test = is_control(&action) || tokens.iter().any(|token| token.text == "or");
        for (index, pair) in tokens.windows(2).enumerate() {
            let (labels, key) = (&pair[0], &pair[1]);
            if labels.text != "$labels" && (labels.text != ".Labels" || is_rebound) {
                continue;
            }
            let is_indexed = || {
                tokens[..index]
                    .iter()
                    .rfind(|token| token.text != "$")
                    .is_some_and(|token| token.text == "index")
            };
            let name = match key.kind {
                Kind::Field if !key.follows_space => &key.text[1..],
                Kind::Text if is_indexed() => &key.text[1..key.text.len() - 1],
                _ => continue,
            };
            if is_test {
                tested.insert(name);
            } else if !name.is_empty() {
                printed.push((name, labels.start..key.span().end));
            }
        }
    }
    printed.retain(|(name, _)| !tested.contains(name));
    printed
}

/// A slip such as `.labels`, with the field that was meant. It loads, and fails when it is expanded.
pub(crate) fn misspelt_field(template: &str) -> Option<(Range<usize>, &'static str)> {
    const FIELDS: [&str; 4] = [".Labels", ".Value", ".ExternalLabels", ".ExternalURL"];
    // Few templates have a field at all, and this is asked of each.
    if !["{.", " .", "(.", "|."].iter().any(|start| template.contains(start)) {
        return None;
    }
    // From the first such block on, the dot may be something else.
    let is_on_alert =
        |action: &Action<'_>| !matches!(action.keyword(), "with" | "range" | "define" | "block");
    actions(template).ok()?.into_iter().take_while(is_on_alert).find_map(|action| {
        action.tokens.iter().enumerate().find_map(|(index, token)| {
            let is_first =
                index == 0 || token.follows_space || action.tokens[index - 1].text == "(";
            let is_unknown = token.kind == Kind::Field && is_first && !FIELDS.contains(&token.text);
            Some((token.span(), is_unknown.then(|| nearest(token.text, FIELDS))??))
        })
    })
}

/// Where a template prints the sample's value.
pub(crate) fn printed_value(template: &str) -> Option<Range<usize>> {
    let is_rebound = template.contains("query");
    let printing = actions(template).ok()?.into_iter().filter(|action| !is_control(action));
    let mut tokens = printing.flat_map(|action| action.tokens);
    let value =
        tokens.find(|token| token.text == "$value" || (token.text == ".Value" && !is_rebound))?;
    Some(value.span())
}
