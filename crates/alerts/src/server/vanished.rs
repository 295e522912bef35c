//! Series that a selector had and has no more: whether that is a fault, and what took their place.

use tenantry_findings::Severity;

use super::diagnosis::{
    Diagnosis, Nearest, What, label_with_value, marks_events, required, respelt_value,
};
use super::facts::Presence;
use super::names::{self, is_identity_label, is_of_rare_events};
use super::series::SeriesSet;
use super::view::{MetricType, Server};
use crate::promql::{Expr, Matcher, Selector, label_name, metric_selector, string_literal};

const MAX_SUCCESSORS: usize = 5;

pub(super) fn vanished<'a>(
    server: &Server<'_>,
    node: &Expr,
    selector: &'a Selector,
    current: &SeriesSet,
) -> Option<Diagnosis<'a>> {
    let presence =
        server.presence(node.series_text()).filter(|presence| presence.has_ended(server.facts))?;
    let metric = selector.name();
    let (matcher, nearest) = if current.is_empty() {
        (None, successor(server, metric, presence)?)
    } else {
        let (matcher, nearest) = required(selector)
            .filter(|matcher| current.matching([*matcher]).is_empty())
            .find_map(|matcher| {
                let values = current.values_of(&matcher.name);
                let meant = respelt_value(matcher, &values)
                    .or_else(|| renamed_value(server, metric, matcher, &values, presence));
                let nearest = match meant {
                    Some(value) => Some(Nearest::Respelt(value.to_owned())),
                    None => label_with_value(current, matcher)
                        .filter(|_| values.is_empty())
                        .map(|label| Nearest::Label(label.to_owned())),
                };
                // Any other value is a state that has passed.
                let is_lasting = is_identity_label(&matcher.name)
                    || (values.is_empty() && !names::is_failure_label(&matcher.name))
                    || was_of_a_thing(server, node, matcher) == Some(true);
                (is_lasting || nearest.is_some()).then_some((matcher, nearest))
            })?;
        (Some(matcher), nearest)
    };
    let is_replaced =
        matches!(nearest, Some(Nearest::Renamed(_) | Nearest::Respelt(_) | Nearest::Label(_)));
    // An exporter that still declares the metric may have nothing to report, as when no Job is left.
    let is_declared = !is_replaced && current.is_empty() && !server.metadata(metric)?.is_empty();
    let severity = if is_declared { Severity::Warning } else { Severity::Error };
    // A young server has not seen what comes back.
    (is_replaced || !(server.facts.is_too_young() || exists_only_after_events(server, node)?))
        .then_some((What::Vanished(presence.last_seen, matcher), severity, nearest))
}

/// The value that began when the matcher's ended, and says the same: `error` for `failed`, or `5xx`
/// for `500`.
fn renamed_value<'v>(
    server: &Server<'_>,
    metric: &str,
    matcher: &Matcher,
    values: &[&'v str],
    old: &Presence,
) -> Option<&'v str> {
    let mut earlier = server.label_values(metric, &matcher.name)?;
    earlier.retain(|value| matcher.is_match(value));
    let says_the_same = |new: &&str| {
        earlier.iter().any(|earlier| {
            names::is_synonym(earlier, new)
                || (names::is_in_another_style(earlier, values)
                    && earlier.starts_with(|c: char| c.is_ascii_digit() && new.starts_with(c)))
        })
    };
    let new = values.iter().copied().find(says_the_same)?;
    let [name, value] = [metric, new].map(string_literal);
    let selector = format!("{{__name__={name},{}={value}}}", label_name(&matcher.name));
    server.presence(&selector)?.succeeds(old, server.facts).then_some(new)
}

/// Whether the series that passed a matcher measured something, and did not just mark a state.
fn was_of_a_thing(server: &Server<'_>, node: &Expr, matcher: &Matcher) -> Option<bool> {
    let metric = node.selector()?.name();
    if names::is_state_label(&matcher.name) || is_of_rare_events(&matcher.value) {
        return Some(false);
    }
    let is_varying = || server.extremes(node.series_text()).map(|(least, most)| least < most);
    Some(
        names::is_thing_label(metric, &matcher.name)
            || (server.metric_type(metric)? == MetricType::Gauge && is_varying()?),
    )
}

/// An error counter goes with its process, and a failure's marker with the failure.
fn exists_only_after_events(server: &Server<'_>, node: &Expr) -> Option<bool> {
    let metric = node.selector()?.name();
    let may_be = is_of_rare_events(metric) || names::counts_events(metric);
    Some(may_be && marks_events(metric, server.extremes(node.series_text())?))
}

/// The similar metric that appeared when this one vanished, or else the most similar of those that
/// its job has gained since, or else of all.
#[expect(clippy::option_option, reason = "the outer one is `None` until the server has answered")]
fn successor(server: &Server<'_>, metric: &str, old: &Presence) -> Option<Option<Nearest>> {
    let similar = names::similar(metric, server.metric_names()?.iter().map(String::as_str));
    let presences: Vec<_> = similar
        .iter()
        .take(MAX_SUCCESSORS)
        .map(|name| (*name, server.presence(&metric_selector(name))))
        .collect();
    let present = || {
        presences
            .iter()
            .filter_map(|(name, presence)| Some((*name, (*presence)?)))
            .filter(|(_, new)| new.last_seen > old.last_seen)
    };
    let renamed = present()
        .find(|(_, new)| new.succeeds(old, server.facts))
        .map(|(name, _)| Nearest::Renamed(name.to_owned()));
    if renamed.is_some() {
        return Some(renamed);
    }
    // A new name may have no word of the old one.
    let jobs = server.past_series(metric)?.values_of("job");
    let new = match jobs.first() {
        Some(job) => server
            .metrics_new_in(job, old.last_seen)?
            .iter()
            .map(String::as_str)
            .filter(|name| !name.starts_with("scrape_"))
            .min_by_key(|name| strsim::levenshtein(metric, name)),
        None => None,
    };
    Some(
        new.or(present().next().map(|(name, _)| name))
            .map(|name| Nearest::Similar(name.to_owned())),
    )
}
