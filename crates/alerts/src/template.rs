//! The Go templates in an alert's labels and annotations.

use std::ops::Range;

use tenantry_manifests::nearest;

/// What stands between `{{` and `}}`.
struct Action<'t> {
    text: &'t str,
    start: usize,
    is_closed: bool,
}

impl<'t> Action<'t> {
    fn all_in(template: &'t str) -> Vec<Self> {
        let mut actions = Vec::new();
        let mut done = 0;
        while let Some(open) = template[done..].find("{{") {
            let start = done + open + 2;
            let rest = &template[start..];
            let is_comment = rest.trim_start_matches(['-', ' ']).starts_with("/*");
            let end = if is_comment {
                rest.find("*/").and_then(|at| Some(at + rest[at..].find("}}")?))
            } else {
                outside_strings(rest).find(|&at| rest[at..].starts_with("}}"))
            };
            let text = &rest[..end.unwrap_or(rest.len())];
            done = start + text.len();
            if !is_comment {
                actions.push(Self { text, start, is_closed: end.is_some() });
            }
        }
        actions
    }

    fn keyword(&self) -> &str {
        let text = self.text.trim_start_matches('-').trim_start();
        &text[..word_length(text)]
    }

    /// Whether it only decides what is printed.
    fn is_control(&self) -> bool {
        matches!(self.keyword(), "if" | "else" | "with" | "range")
    }

    /// Each place, counted from the template's start, where one of `names` stands as a whole word.
    fn uses<'s>(&'s self, names: &'s [&str]) -> impl Iterator<Item = Range<usize>> + 's {
        outside_strings(self.text).filter_map(move |at| {
            let name = names.iter().find(|name| self.text[at..].starts_with(**name))?;
            let is_whole = word_length(&self.text[at + name.len()..]) == 0
                && !self.text[..at].ends_with(|c: char| c.is_alphanumeric() || c == ')');
            is_whole.then(|| self.start + at..self.start + at + name.len())
        })
    }
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// The offsets of the characters that are in no string.
fn outside_strings(text: &str) -> impl Iterator<Item = usize> {
    let (mut quote, mut is_escaped) = (None, false);
    text.char_indices().filter_map(move |(at, c)| {
        match quote {
            Some(_) if is_escaped => is_escaped = false,
            Some('"' | '\'') if c == '\\' => is_escaped = true,
            Some(open) if c == open => quote = None,
            None if "\"'`".contains(c) => quote = Some(c),
            None => return Some(at),
            Some(_) => {}
        }
        None
    })
}

pub(crate) fn syntax_error(template: &str) -> Option<(Range<usize>, String)> {
    const VARIABLES: [&str; 4] = ["labels", "value", "externalLabels", "externalURL"];
    let mut open = Vec::new();
    for action in Action::all_in(template) {
        let whole = action.start - 2..action.start + action.text.len() + 2;
        if !action.is_closed {
            return Some((whole.start..action.start, "`{{` is never closed".to_owned()));
        }
        match action.keyword() {
            "if" | "with" | "range" | "define" | "block" => open.push(whole),
            "end" if open.pop().is_none() => {
                return Some((whole, "`end` closes nothing".to_owned()));
            }
            _ => {}
        }
        for at in outside_strings(action.text).filter(|&at| action.text[at..].starts_with('$')) {
            let rest = &action.text[at + 1..];
            let name = &rest[..word_length(rest)];
            if !VARIABLES.contains(&name)
                && !template.contains(":=")
                && let Some(meant) = nearest(name, VARIABLES)
            {
                let start = action.start + at;
                return Some((
                    start..start + 1 + name.len(),
                    format!("there is no `${name}`; did you mean `${meant}`?"),
                ));
            }
        }
    }
    open.pop().map(|at| (at, "this block has no `end`".to_owned()))
}

/// The labels that a template prints, less those that it takes care to test first.
pub(crate) fn printed_labels(template: &str) -> Vec<(&str, Range<usize>)> {
    let mut printed = Vec::new();
    let mut tested = Vec::new();
    // Within these blocks `.Labels` is another series'.
    let is_rebound = template.contains("query");
    let names: &[&str] = if is_rebound { &["$labels"] } else { &["$labels", ".Labels"] };
    for action in Action::all_in(template) {
        for at in action.uses(names) {
            let rest = &template[at.end..];
            let is_index = template[..at.start].trim_end_matches([' ', '$']).ends_with("index");
            let (name, length) = match (rest.strip_prefix('.'), rest.trim_start().strip_prefix('"'))
            {
                (Some(field), _) => (&field[..word_length(field)], 1 + word_length(field)),
                (_, Some(key)) if is_index => {
                    let name = key.split('"').next().unwrap_or_default();
                    (name, rest.len() - key.len() + name.len() + 1)
                }
                _ => continue,
            };
            if action.is_control() || action.uses(&["or", "default"]).next().is_some() {
                tested.push(name);
            } else if !name.is_empty() {
                printed.push((name, at.start..at.end + length));
            }
        }
    }
    printed.retain(|(name, _)| !tested.contains(name));
    printed
}

/// Where a template prints the sample's value.
pub(crate) fn printed_value(template: &str) -> Option<Range<usize>> {
    let names: &[&str] =
        if template.contains("query") { &["$value"] } else { &["$value", ".Value"] };
    let actions = Action::all_in(template);
    actions
        .iter()
        .filter(|action| !action.is_control())
        .find_map(|action| action.uses(names).next())
}
