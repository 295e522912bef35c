//! Selectors and subqueries, and the recording rules behind a selector.

use super::ranges::Ranges;
use super::values::Values;
use super::{Analyser, Assumption, Branch, Cause, Data, Label, Labels, Recording, Shape};
use crate::promql::{Expr, Selector, Subquery};
use crate::server::names::is_of_rare_events;

const MAX_RECORDING_DEPTH: usize = 8;
const MAX_DEFINITIONS: usize = 24;

/// Labels that say where a series comes from, not what state it reports.
const PLACE_LABELS: &[&str] = &["job", "instance", "namespace", "cluster", "env", "environment"];

/// What Thanos, vmalert and remote write are commonly told to add to every series.
pub(crate) const EXTERNAL_LABELS: &[&str] =
    &["cluster", "datacenter", "dc", "env", "environment", "prometheus", "region", "replica"];

impl<'a> Analyser<'a, '_> {
    pub(super) fn selector(&mut self, expr: &'a Expr, selector: &'a Selector) -> Shape<'a> {
        let name = selector.name();
        let is_recorded = self.context.recordings.contains_key(name);
        let is_lacking = match self.data {
            Data::Without(gone) => has_vanished(selector, gone),
            Data::Lacking(nodes) => nodes.iter().any(|node| std::ptr::eq(*node, expr)),
            Data::Any | Data::Sample(_) => false,
        };
        if is_lacking {
            return Shape::default();
        }
        let all = match (self.recorded(name), self.data) {
            (Some(recorded), _) => as_stored(recorded, expr, selector),
            (None, Data::Sample(sample)) if !is_recorded => return sample.select(expr, selector),
            (None, _) => Shape::of(self.unknown_metric(expr, selector, is_recorded)),
        };

        // A ruler may add labels to what it records.
        let stored = is_recorded.then(|| self.labels_on_server(selector)).flatten();
        let is_selective =
            selector.matchers.iter().any(|matcher| !PLACE_LABELS.contains(&&*matcher.name));
        let mut failure = None;
        let mut branches = Vec::new();
        for mut branch in all.branches {
            if is_recorded && !self.assumes(Assumption::NoExternalLabels) {
                for label in EXTERNAL_LABELS {
                    if selector.has_matcher_on(label) && !branch.labels.may_have(label) {
                        branch.labels.set(label, Label::any());
                    }
                }
            }
            for label in stored.iter().flat_map(Labels::names) {
                if !branch.labels.may_have(label) {
                    branch.labels.set(label, Label::any());
                }
            }
            match branch.labels.selected(&selector.matchers) {
                Ok(labels) => {
                    branch.is_always_present &=
                        selector.matchers.is_empty() || branch.labels.is_exact();
                    branch.is_selective |= is_selective;
                    branches.push(Branch { labels, ..branch });
                }
                Err(conflict) => failure = failure.or(Some(*conflict)),
            }
        }
        match failure {
            Some(conflict) if branches.is_empty() => {
                Shape::empty(expr, Cause::Unselected(conflict))
            }
            _ => Shape { why_empty: all.why_empty, ..Shape::new(branches) },
        }
    }

    fn unknown_metric(&self, expr: &'a Expr, selector: &Selector, is_recorded: bool) -> Branch<'a> {
        let name = selector.name();
        let is_scraped =
            !(is_recorded || name.is_empty() || name.contains(':') || name.starts_with("ALERTS"));
        let mut labels = Labels::any();
        if is_scraped && self.assumes(Assumption::TargetLabels) {
            // `{instance=""}` is its author's word that the label is not there.
            for label in ["job", "instance"] {
                let mut matchers = selector.matchers.iter().filter(|matcher| matcher.name == label);
                if !matchers.any(|matcher| Label::passing(matcher).is_gone()) {
                    labels.expect(label);
                }
            }
        }
        let labels = self.labels_on_server(selector).unwrap_or(labels);
        let values = if name == "up" && self.assumes(Assumption::UpIsBoolean) {
            Ranges::zero_or_one()
        } else if self.assumes(Assumption::Numbers) {
            Ranges::between(f64::MIN, f64::MAX)
        } else {
            Ranges::any()
        };
        // A rule elsewhere may have applied the condition already.
        let is_selective = !is_scraped || name.ends_with("_info");
        Branch { is_raw: true, is_selective, ..Branch::new(expr, labels, values.into()) }
    }

    /// The labels of a selector's series on the server. For a state that has not occurred yet,
    /// those of the metric's other series.
    fn labels_on_server(&self, selector: &Selector) -> Option<Labels> {
        let server = self.context.server.filter(|server| {
            server.trusts_labels.get() && self.assumes(Assumption::ServerLabels)
        })?;
        let metric = selector.name.as_ref().filter(|name| !name.starts_with("ALERTS"))?;
        let series = server
            .known_series(metric)
            .filter(|series| series.is_complete && !series.is_empty())?;
        let matching = series.matching(&selector.matchers);
        let mut labels = Labels::none();
        let rows = if matching.is_empty() {
            for matcher in &selector.matchers {
                labels.set(&matcher.name, Label::any());
            }
            series.matching([])
        } else {
            matching
        };
        for (name, values) in series.labels() {
            let having = match series.all_have(name) {
                Some(true) => rows.len(),
                _ => rows.iter().filter(|&&row| !series.value(row, name).is_empty()).count(),
            };
            let is_sure = having == rows.len() && labels.get(name).is_gone();
            let label = if is_sure { Label::certain() } else { Label::any() };
            if having > 0 {
                // The things that have failed so far say nothing of those that will.
                let is_settled = matches!(name, "job" | "instance") || !is_of_rare_events(metric);
                labels.set(
                    name,
                    if is_settled && self.assumes(Assumption::ServerValues) {
                        label.seen_with(values)
                    } else {
                        label
                    },
                );
            }
        }
        Some(labels)
    }

    /// What the input's rules record under a name, if that can be told.
    fn recorded(&mut self, name: &'a str) -> Option<Shape<'a>> {
        let context = self.context;
        let rules = context.recordings.get(name).filter(|rules| rules.len() <= MAX_DEFINITIONS)?;
        if !self.assumes(Assumption::Recorded)
            || self.following.contains(&name)
            || self.following.len() >= MAX_RECORDING_DEPTH
        {
            return None;
        }
        let is_shared = matches!(self.data, Data::Any);
        let key = (name, self.assumed);
        let shared = || context.recorded.borrow().get(&key).cloned();
        if let Some(known) = if is_shared { shared() } else { self.recorded.get(name).cloned() } {
            return Some(known);
        }

        let exprs: Vec<_> = rules.iter().map(|rule| rule.expr).collect::<Option<_>>()?;
        // What is wrong inside a recording rule is reported once, at that rule.
        let notes = self.notes.len();
        self.following.push(name);
        let mut all = Shape::default();
        for (rule, &expr) in rules.iter().zip(&exprs) {
            let shape = self.shape(expr).map(|branch| with_labels_of(rule, branch));
            all.branches.extend(shape.branches);
            all.why_empty = all.why_empty.or(shape.why_empty);
        }
        self.following.pop();
        if !matches!(self.data, Data::Sample(_)) {
            self.notes.truncate(notes);
        }
        all.why_empty = all.why_empty.take().filter(|_| all.branches.is_empty());
        // Of several definitions, perhaps only one is deployed.
        let all = if rules.len() > 1 { all.uncertain() } else { all }.bounded(exprs.first()?);
        if is_shared {
            context.recorded.borrow_mut().insert(key, all.clone());
        } else {
            self.recorded.insert(name, all.clone());
        }
        Some(all)
    }

    pub(super) fn subquery(&mut self, expr: &'a Expr, subquery: &'a Subquery) -> Shape<'a> {
        let inner = self.shape(&subquery.inner);
        let has_two_steps = subquery.range > 2.0 * subquery.step.unwrap_or(60.0);
        let is_steady = has_two_steps && subquery.at.is_none();
        if is_steady { inner } else { inner.uncertain() }.map(|branch| {
            let values = match subquery.at {
                None => branch.values.aged(subquery.offset, subquery.offset),
                Some(_) => at_any_time(&branch.values),
            };
            Branch { values, subject: expr, facts: Vec::new(), ..branch }
        })
    }
}

fn with_labels_of<'a>(rule: &Recording<'_>, mut branch: Branch<'a>) -> Branch<'a> {
    for (name, value) in rule.labels {
        branch.labels.set(name, Label::pinned(value));
    }
    branch
}

/// A rule's result as a selector reads it back, some time later.
fn as_stored<'a>(recorded: Shape<'a>, expr: &'a Expr, selector: &Selector) -> Shape<'a> {
    let is_current = selector.range.is_none() && selector.offset == 0.0 && selector.at.is_none();
    if is_current { recorded } else { recorded.uncertain() }.map(|branch| Branch {
        values: at_any_time(&branch.values),
        subject: expr,
        facts: Vec::new(),
        ..branch
    })
}

fn at_any_time(values: &Values) -> Values {
    if values.is_timeless() {
        return values.clone();
    }
    Values { clock: values.clock, rest: Ranges::any() }
}

/// Whether a selector finds nothing once the series of `gone` have vanished. It is lenient, as it
/// serves only to excuse a rule: a selector that overlaps them counts.
pub(crate) fn has_vanished(selector: &Selector, gone: &Selector) -> bool {
    let overlaps = || {
        let labels = Labels::any().selected(&gone.matchers);
        labels.is_ok_and(|labels| labels.selected(&selector.matchers).is_ok())
    };
    let names_job = |selector: &Selector| selector.has_matcher_on("job");
    match (selector.name(), gone.name()) {
        _ if selector.offset > gone.offset => false,
        // Some `up` is always left.
        ("up", "up") => (names_job(selector) || !names_job(gone)) && overlaps(),
        // A job's metrics vanish with its targets.
        ("up", _) => names_job(selector) && names_job(gone) && overlaps(),
        (name, other) => name == other && overlaps(),
    }
}
