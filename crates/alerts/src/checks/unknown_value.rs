//! A matcher that wants a value which its label has never had, and which is not just a rare state.

use tenantry_findings::{Check, Finding, check};

use crate::edit::{MatcherPart, in_matcher, label_list};
use crate::promql::{MatchOp, metric_selector};
use crate::quote::matcher_text;
use crate::server::diagnosis::{Nearest, What};
use crate::subject::{Explanation, Subject};

pub(super) static CHECK: Check = check!("unknown-value", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.missing_series(&CHECK, |missing| {
        let (matcher, given, values) = match &missing.what {
            What::Value(matcher, values) => (matcher, &[][..], values),
            What::Apart { matcher, given, values } => (matcher, &given[..], values),
            _ => return None,
        };
        let (node, metric) = (missing.node, missing.node.selector()?.name());
        let (hint, fix) = match &missing.nearest {
            Some(Nearest::Label(other)) => (format!("`{other}` has that value"), None),
            Some(Nearest::Longer(value)) => {
                (format!("a pattern must match all of a value such as {value:?}"), None)
            }
            Some(nearest) => (
                format!("did you mean {:?}?", nearest.name()),
                in_matcher(node, matcher, MatcherPart::Value, nearest.name())
                    .filter(|_| matcher.op == MatchOp::Equal),
            ),
            None if values.is_empty() => ("they lack that label".to_owned(), None),
            None => (
                format!(
                    "they have had values such as {}",
                    values.iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(", ")
                ),
                None,
            ),
        };
        let given_text: Vec<_> = given.iter().map(|given| matcher_text(node, given)).collect();
        let which = if given.is_empty() {
            String::new()
        } else {
            format!(" with {}", given_text.join(" and "))
        };
        let why = format!(
            "no series of `{metric}`{which} has passed {}; {hint}",
            matcher_text(node, matcher)
        );
        let labels = label_list(given.iter().chain([matcher]).map(|matcher| &*matcher.name));
        Some((Explanation { why, fix }, format!("count by {labels} ({})", metric_selector(metric))))
    })
}
