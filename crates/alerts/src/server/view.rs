//! The facts as the checks of one rule see them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use tenantry_findings::about;

use super::facts::{Answer, Facts, Metadata, Presence, Question, Trend};
use super::names::is_failure_label;
use super::replay::{AlertQuery, Replayed};
use super::series::SeriesSet;
use crate::promql::{Expr, Selector, label_name, string_literal};

/// Of a selector with more series, only one is followed through the history.
const MAX_TREND_SERIES: usize = 50;
const MAX_JOBS: usize = 5;
const MAX_CHANGED_LABELS: usize = 3;

static NO_SERIES: SeriesSet = SeriesSet::NONE;

/// Each method gives `None` while there is no answer, and remembers why.
pub(crate) struct Server<'f> {
    pub facts: &'f Facts,
    open_questions: RefCell<Vec<Question>>,
    why_not_checked: RefCell<Option<String>>,
    /// Whether the analysis may take the series' labels for all that there are.
    pub trusts_labels: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MetricType {
    Counter,
    Gauge,
    /// Untyped, not declared, or declared in two ways.
    Unknown,
}

impl<'f> Server<'f> {
    pub(crate) fn new(facts: &'f Facts) -> Self {
        let young = facts.is_too_young().then(|| {
            format!(
                "the server has only {} of history; a shorter `--history` accepts that",
                about(facts.covered())
            )
        });
        let why_not_checked = facts.outage.clone().or(young).or_else(|| facts.rules_error.clone());
        Self {
            facts,
            open_questions: RefCell::default(),
            why_not_checked: RefCell::new(why_not_checked),
            trusts_labels: Cell::new(!facts.is_too_young()),
        }
    }

    /// The questions that are yet to be put to the server, and what keeps the rule from being checked.
    pub(crate) fn finish(self) -> (Vec<Question>, Option<String>) {
        (self.open_questions.into_inner(), self.why_not_checked.into_inner())
    }

    /// Takes on the questions of another view, such as that of a fix. Whether it had all its answers.
    pub(crate) fn adopt_questions(&self, other: &Server<'_>) -> bool {
        let questions = other.open_questions.take();
        let is_answered = questions.is_empty();
        self.open_questions.borrow_mut().extend(questions);
        is_answered
    }

    /// Whether the rule will be checked again, so that a costly question can wait.
    pub(crate) fn has_open_questions(&self) -> bool {
        !self.open_questions.borrow().is_empty()
    }

    pub(crate) fn cannot_check(&self, why: &str) {
        self.why_not_checked.borrow_mut().get_or_insert_with(|| why.to_owned());
    }

    fn ask(&self, question: Question) -> Option<&'f Answer> {
        match self.facts.answers.get(&question) {
            Some(Ok(answer)) => return Some(answer),
            Some(Err(why)) => self.cannot_check(why),
            None if self.facts.outage.is_some() => {}
            None => self.open_questions.borrow_mut().push(question),
        }
        None
    }

    pub(crate) fn metric_names(&self) -> Option<&'f BTreeSet<String>> {
        if let Answer::Names(names) = self.ask(Question::MetricNames)? { Some(names) } else { None }
    }

    /// The metrics that a job has now, and did not have shortly before a Unix time.
    pub(crate) fn metrics_new_in(&self, job: &str, time: i64) -> Option<&'f BTreeSet<String>> {
        let question = Question::NewMetrics {
            selector: format!("{{job={}}}", string_literal(job)),
            since: time - self.facts.covered() / 100,
        };
        if let Answer::Names(names) = self.ask(question)? { Some(names) } else { None }
    }

    pub(crate) fn current_series(&self, metric: &str) -> Option<&'f SeriesSet> {
        self.series(metric, Question::CurrentSeries)
    }

    pub(crate) fn past_series(&self, metric: &str) -> Option<&'f SeriesSet> {
        self.series(metric, Question::PastSeries)
    }

    /// The past ones if some rule has needed them, else the current ones, which are cheaper.
    pub(crate) fn known_series(&self, metric: &str) -> Option<&'f SeriesSet> {
        match self.facts.answers.get(&Question::PastSeries(metric.to_owned())) {
            Some(Ok(Answer::Series(past))) if !self.has_changed_labels(metric, past) => Some(past),
            _ => self.current_series(metric),
        }
    }

    /// Whether all series have gained or lost a label at one time, as in an exporter's upgrade.
    /// The earlier ones then say nothing of those to come.
    fn has_changed_labels(&self, metric: &str, past: &SeriesSet) -> bool {
        let current = self
            .current_series(metric)
            .filter(|current| current.is_complete && !current.is_empty());
        let changed = past.labels().filter_map(|(label, _)| {
            let is_mixed = past.all_have(label).is_none() && !is_failure_label(label);
            Some((label, current?.all_have(label).filter(|_| is_mixed)?))
        });
        changed.take(MAX_CHANGED_LABELS).any(|(label, is_gained)| {
            let [old, new] = [!is_gained, is_gained].map(|has_label| {
                let (name, label, operator) =
                    (string_literal(metric), label_name(label), if has_label { "!=" } else { "=" });
                self.presence(&format!("{{__name__={name},{label}{operator}\"\"}}"))
            });
            old.zip(new).is_some_and(|(old, new)| {
                old.has_ended(self.facts) && new.succeeds(old, self.facts)
            })
        })
    }

    fn series(&self, metric: &str, question: fn(String) -> Question) -> Option<&'f SeriesSet> {
        let question = question(metric.to_owned());
        // A snapshot can so answer for a name that no rule had when it was taken.
        if let Some(Ok(Answer::Names(names))) = self.facts.answers.get(&Question::MetricNames)
            && !names.contains(metric)
            && !self.facts.answers.contains_key(&question)
        {
            return Some(&NO_SERIES);
        }
        if let Answer::Series(series) = self.ask(question)? { Some(series) } else { None }
    }

    /// All the values that a label of a metric has had.
    pub(crate) fn label_values(&self, metric: &str, label: &str) -> Option<Vec<&'f str>> {
        let series = self.past_series(metric)?;
        if series.is_complete {
            return Some(series.values_of(label));
        }
        let question = Question::LabelValues { metric: metric.to_owned(), label: label.to_owned() };
        let Answer::Names(values) = self.ask(question)? else { return None };
        Some(values.iter().map(String::as_str).collect())
    }

    /// `None` also if the selector never had a series.
    pub(crate) fn presence(&self, selector: &str) -> Option<&'f Presence> {
        if let Answer::Presence(presence) = self.ask(Question::Presence(selector.to_owned()))? {
            presence.as_ref()
        } else {
            None
        }
    }

    /// Whether the selector has a series now.
    pub(crate) fn has(&self, node: &Expr) -> Option<bool> {
        let selector = node.selector()?;
        let current = self.current_series(selector.name.as_ref()?)?;
        let has_match = !current.matching(&selector.matchers).is_empty();
        if has_match || current.is_complete {
            return Some(has_match);
        }
        self.exists(node.series_text())
    }

    /// The same, by a query of its own.
    pub(crate) fn exists(&self, selector: &str) -> Option<bool> {
        Some(matches!(self.ask(Question::Exists(selector.to_owned()))?, Answer::Exists(true)))
    }

    /// Whether the selector ever had a series.
    pub(crate) fn has_had(&self, node: &Expr) -> Option<bool> {
        let selector = node.selector()?;
        let has_match = |series: &SeriesSet| !series.matching(&selector.matchers).is_empty();
        if self.has(node)? {
            return Some(true);
        }
        let past = self.past_series(selector.name())?;
        if past.is_complete || has_match(past) {
            return Some(has_match(past));
        }
        self.has_samples(node)
    }

    /// Whether the selector has a sample within the history.
    pub(crate) fn has_samples(&self, node: &Expr) -> Option<bool> {
        let answer = self.ask(Question::Presence(node.series_text().to_owned()))?;
        Some(matches!(answer, Answer::Presence(Some(_))))
    }

    pub(crate) fn declared_names(&self) -> Option<impl Iterator<Item = &'f str> + Clone> {
        let Answer::Metadata(all) = self.ask(Question::Metadata)? else { return None };
        Some(all.keys().map(String::as_str))
    }

    /// What the targets declare of a metric, or of the family that it belongs to.
    pub(crate) fn metadata(&self, metric: &str) -> Option<&'f [Metadata]> {
        let Answer::Metadata(all) = self.ask(Question::Metadata)? else { return None };
        let of_family = |suffix| {
            let family = all.get(metric.strip_suffix(suffix)?)?;
            family
                .iter()
                .all(|declared| matches!(&*declared.kind, "counter" | "histogram" | "summary"))
                .then_some(family)
        };
        let declared = all
            .get(metric)
            .or_else(|| ["_total", "_bucket", "_count", "_sum"].into_iter().find_map(of_family));
        Some(declared.map_or(&[], Vec::as_slice))
    }

    pub(crate) fn metric_type(&self, metric: &str) -> Option<MetricType> {
        let is_part = ["_bucket", "_count", "_sum"].iter().any(|suffix| metric.ends_with(suffix));
        let mut types = self.metadata(metric)?.iter().map(|declared| match &*declared.kind {
            "counter" => MetricType::Counter,
            "histogram" | "summary" if is_part => MetricType::Counter,
            "gauge" => MetricType::Gauge,
            _ => MetricType::Unknown,
        });
        let first = types.next().unwrap_or(MetricType::Unknown);
        Some(if types.all(|other| other == first) { first } else { MetricType::Unknown })
    }

    /// How the series of a selector moved, and the selector that was asked about.
    pub(crate) fn trend(&self, node: &Expr) -> Option<(Trend, String)> {
        let selector = node.selector()?;
        let series = self.current_series(selector.name.as_ref()?)?;
        let matching = series.matching(&selector.matchers);
        let first = *matching.first()?;
        let is_few = series.is_complete && matching.len() <= MAX_TREND_SERIES;
        let asked = if is_few {
            node.series_text().to_owned()
        } else {
            series.selector(selector.name(), first)
        };
        let Answer::Trend(trend) = self.ask(Question::Trend(asked.clone()))? else { return None };
        Some((*trend, asked))
    }

    /// The seconds between a selector's samples, for each of its first few jobs. `None` also if all
    /// are known to be at most `harmless`.
    pub(crate) fn spacings(&self, selector: &Selector, harmless: f64) -> Option<Vec<f64>> {
        let current = self.current_series(selector.name.as_ref()?)?;
        if current.max_spacing.is_some_and(|spacing| spacing <= harmless) {
            return None;
        }
        // Samples that are further apart than the look-back are often not current.
        let series = if current.is_empty() { self.past_series(selector.name())? } else { current };
        let by_job: BTreeMap<_, _> = series
            .matching(&selector.matchers)
            .into_iter()
            .map(|one| (series.value(one, "job"), one))
            .collect();
        let questions = by_job
            .into_values()
            .take(MAX_JOBS)
            .map(|one| Question::Spacing(series.selector(selector.name(), one)));
        let answers: Vec<_> = questions.map(|question| self.ask(question)).collect();
        let answers = answers.into_iter().collect::<Option<Vec<_>>>()?.into_iter();
        Some(
            answers
                .filter_map(
                    |answer| if let Answer::Spacing(seconds) = answer { *seconds } else { None },
                )
                .collect(),
        )
    }

    pub(crate) fn extremes(&self, query: &str) -> Option<(f64, f64)> {
        if let Answer::Extremes(extremes) = self.ask(Question::Extremes(query.to_owned()))? {
            *extremes
        } else {
            None
        }
    }

    /// Whether an expression returned anything, at a few hundred times in the history.
    pub(crate) fn has_returned(&self, query: &str) -> Option<bool> {
        let answer = self.ask(Question::Returns(query.to_owned()))?;
        Some(matches!(answer, Answer::Presence(Some(_))))
    }

    /// When it did.
    pub(crate) fn returned(&self, query: &str) -> Option<&'f Presence> {
        let Answer::Presence(presence) = self.ask(Question::Returns(query.to_owned()))? else {
            return None;
        };
        presence.as_ref()
    }

    pub(crate) fn replay(&self, alert: AlertQuery) -> Option<&'f Replayed> {
        if let Answer::Replay(replayed) = self.ask(Question::Replay(alert))? {
            Some(replayed)
        } else {
            None
        }
    }

    /// For a recording rule: only its `failure` says anything.
    pub(crate) fn evaluation(&self, expr: String) -> Option<&'f Replayed> {
        if let Answer::Replay(replayed) = self.ask(Question::Evaluation(expr))? {
            Some(replayed)
        } else {
            None
        }
    }
}
