//! Flux's `postBuild` substitution of `${NAME}`.

use std::collections::HashMap;

use super::nodes::{parse, string};
use crate::node::Node;

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";
/// Text that would grow by more stays as it is written.
const MAX_GROWTH: usize = 1 << 16;
const MAX_NESTING: usize = 8;

/// A variable whose value is not known stays as it is written, which marks it for the analyses.
#[derive(Default)]
pub(super) struct Variables {
    /// `None` is a value that the input does not give.
    values: HashMap<String, Option<String>>,
    /// A ConfigMap or Secret that the input lacks may set any other.
    has_unknown_source: bool,
}

impl Variables {
    pub(super) fn set(&mut self, name: &str, value: Option<String>) {
        self.values.insert(name.to_owned(), value.map(|value| value.replace('\n', "")));
    }

    /// It may also overwrite what has been set so far.
    pub(super) fn add_unknown_source(&mut self) {
        self.values.clear();
        self.has_unknown_source = true;
    }

    pub(super) fn apply(&self, object: &Node) -> Node {
        let opts_out = |field| object.text_at(&["metadata", field, OPT_OUT]) == Some("disabled");
        // Without any variable Flux substitutes nothing, not even a default.
        let has_none = self.values.is_empty() && !self.has_unknown_source;
        if has_none || opts_out("labels") || opts_out("annotations") {
            object.clone()
        } else {
            self.in_node(object)
        }
    }

    fn in_node(&self, node: &Node) -> Node {
        let Some(text) = node.as_str() else {
            return node.map_children(|child| self.in_node(child));
        };
        let Some(new) = text.contains('$').then(|| self.in_text(text, 0)).filter(|new| new != text)
        else {
            return node.clone();
        };
        // Flux substitutes in YAML text, where a variable alone is not quoted, so it may become a
        // number, a list or nothing.
        let is_alone =
            text.starts_with("${") && text.find('}') == Some(text.len() - 1) && !new.contains("${");
        let typed = is_alone.then(|| {
            parse(&format!("value: {new}"))
                .ok()?
                .first()?
                .entry("value")
                .map(|(_, value)| value.clone())
        });
        typed.flatten().unwrap_or_else(|| string(&new)).placed_at(node.span())
    }

    fn in_text(&self, text: &str, depth: usize) -> String {
        let (mut out, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            out.push_str(before);
            let Some(end) = closing_brace(after) else {
                out.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let value =
                self.expand(&after[1..end], depth).filter(|_| out.len() < text.len() + MAX_GROWTH);
            out.push_str(&value.unwrap_or_else(|| format!("${}", &after[..=end])));
            rest = &after[end + 1..];
        }
        out + rest
    }

    /// `None` if the value is unknown, or the operator is.
    fn expand(&self, expression: &str, depth: usize) -> Option<String> {
        let end = expression.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, operator) = expression.split_at(end.unwrap_or(expression.len()));
        let value = match self.values.get(name) {
            Some(value) => value.as_deref()?,
            None if self.has_unknown_source || name.is_empty() || depth > MAX_NESTING => {
                return None;
            }
            None => "",
        };
        if let Some(default) = [":=", ":-", "="].iter().find_map(|sign| operator.strip_prefix(sign))
        {
            return Some(if value.is_empty() {
                self.in_text(default, depth + 1)
            } else {
                value.to_owned()
            });
        }
        let is_literal = !operator.contains(['*', '?', '[', '$', '\\', '#', '%'])
            && value.len() * operator.len() < MAX_GROWTH;
        Some(match (operator, operator.split('/').collect::<Vec<_>>().as_slice()) {
            ("", _) => value.to_owned(),
            ("^^", _) => value.to_uppercase(),
            (",,", _) => value.to_lowercase(),
            (_, ["", "", old, new]) if is_literal => value.replace(old, new),
            (_, ["", old, new]) if is_literal && !old.is_empty() => value.replacen(old, new, 1),
            _ => {
                let range = operator.strip_prefix(':')?;
                let (start, length) =
                    range.split_once(':').map_or((range, Some(usize::MAX)), |(start, length)| {
                        (start, length.parse().ok())
                    });
                value.chars().skip(start.parse().ok()?).take(length?).collect()
            }
        })
    }
}

/// For text that starts with a brace, where that is closed.
fn closing_brace(text: &str) -> Option<usize> {
    const MAX_EXPRESSION: usize = 4096;
    let mut depth = 0;
    text.strip_prefix('{')?;
    text.bytes().take(MAX_EXPRESSION).position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_as_in_flux_and_unknown_ones_stay() {
        let mut variables = Variables::default();
        variables.set("HOST", Some("a.example.org".to_owned()));
        variables.set("SECRET", None);
        for (text, expected) in [
            ("${HOST}:${PORT:=80}", "a.example.org:80"),
            ("[${UNSET}]", "[]"),
            ("${UNSET:-${HOST}}", "a.example.org"),
            (
                "${HOST/./-} ${HOST//./-} ${HOST:2:7} ${HOST^^}",
                "a-example.org a-example-org example A.EXAMPLE.ORG",
            ),
            ("$HOST $${HOST} {{ $$value }} ${", "$HOST ${HOST} {{ $value }} ${"),
            ("${SECRET:=x} ${HOST%%.*}", "${SECRET:=x} ${HOST%%.*}"),
        ] {
            assert_eq!(variables.in_text(text, 0), expected);
        }
        variables.add_unknown_source();
        assert_eq!(variables.in_text("${HOST} ${PORT:=80}", 0), "${HOST} ${PORT:=80}");
    }
}
