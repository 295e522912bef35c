//! `label_replace` and `label_join`.

use regex::Regex;

use super::label::is_portable;
use super::{Analyser, Data, Label, Labels, Note, Shape};
use crate::promql::{Expr, Grouping, Kind, has_placeholder};

impl<'a> Analyser<'a, '_> {
    pub(super) fn relabel(
        &mut self,
        expr: &'a Expr,
        name: &str,
        arguments: &'a [Expr],
    ) -> Shape<'a> {
        let texts = arguments[1..].iter().map(|argument| match &argument.kind {
            Kind::Text(text) => text.as_str(),
            _ => "",
        });
        let texts: Vec<_> = texts.collect();
        let shape = self.shape(&arguments[0]).map(|branch| {
            let mut labels = branch.labels.clone();
            match (name, &texts[..]) {
                (_, [target, ..]) if has_placeholder(target) => labels = Labels::any(),
                ("label_replace", [target, replacement, source, pattern]) => {
                    let (old, source) = (labels.get(target), labels.get(source));
                    let source = if texts[2].is_empty() { Label::gone() } else { source };
                    labels.set(target, replaced(old, &source, pattern, replacement));
                }
                (_, [target, separator, sources @ ..]) => {
                    let values: Option<Vec<_>> = sources
                        .iter()
                        .map(|name| labels.get(name).value().map(str::to_owned))
                        .collect();
                    labels.set(
                        target,
                        values.map_or_else(Label::any, |all| Label::pinned(&all.join(separator))),
                    );
                }
                _ => labels = Labels::any(),
            }
            branch.relabelled(expr, labels)
        });
        if matches!(self.data, Data::Sample(_))
            && shape.has_duplicates(&Grouping::Except(Vec::new()))
        {
            self.notes.push(Note::Unprovable);
        }
        shape
    }
}

fn replaced(old: Label, source: &Label, pattern: &str, replacement: &str) -> Label {
    let matches_all = matches!(pattern, ".*" | "(.*)");
    if pattern == "(.*)" && matches!(replacement, "$1" | "${1}") {
        return source.clone();
    }
    let Some(value) = source.value().filter(|value| value.is_ascii() && !value.contains('\n'))
    else {
        return match (replacement.contains('$'), matches_all) {
            (true, _) => Label::any(),
            (false, true) => Label::pinned(replacement),
            (false, false) => old.join(&Label::pinned(replacement)),
        };
    };
    let is_readable =
        is_portable(pattern) && !has_placeholder(pattern) && !has_placeholder(replacement);
    match Regex::new(&format!("^(?:{pattern})$")).ok().filter(|_| is_readable) {
        Some(regex) if regex.is_match(value) => Label::pinned(&regex.replace(value, replacement)),
        Some(_) => old,
        None => Label::any(),
    }
}
