//! What a series' labels can be, and whether two series can be paired.

use std::rc::Rc;

use promql_parser::label::METRIC_NAME;

use super::label::Label;
use crate::promql::{Grouping, Matcher};

/// The metric's name is not followed: where it may be among the labels, it may be anything.
#[derive(Clone, Debug)]
pub(crate) struct Labels {
    /// In order of name. They are few, and are copied often.
    known: Vec<(Rc<str>, Label)>,
    /// Whether labels other than the known ones are possible.
    is_open: bool,
}

/// A label that two series cannot agree on.
#[derive(Clone, Debug)]
pub(crate) struct Conflict {
    pub name: String,
    pub left: Label,
    pub right: Label,
}

impl Labels {
    pub(crate) fn none() -> Self {
        Self { known: Vec::new(), is_open: false }
    }

    pub(crate) fn any() -> Self {
        Self { known: Vec::new(), is_open: true }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.known.binary_search_by(|(known, _)| (**known).cmp(name))
    }

    pub(crate) fn get(&self, name: &str) -> Label {
        match self.position(name) {
            Ok(index) => self.known[index].1.clone(),
            Err(_) if self.is_open || name == METRIC_NAME => Label::any(),
            Err(_) => Label::gone(),
        }
    }

    pub(crate) fn set(&mut self, name: &str, label: Label) {
        let label = if name == METRIC_NAME { Label::any() } else { label };
        match self.position(name) {
            Ok(index) => self.known[index].1 = label,
            Err(index) => self.known.insert(index, (name.into(), label)),
        }
    }

    pub(crate) fn may_have(&self, name: &str) -> bool {
        !self.get(name).is_gone()
    }

    /// Makes a label certain, unless it is known to be gone.
    pub(crate) fn expect(&mut self, name: &str) {
        let certain = self.get(name).meet(&Label::certain());
        if !certain.is_impossible() {
            self.set(name, certain);
        }
    }

    /// The known labels that are not gone.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.known.iter().filter(|(_, label)| !label.is_gone()).map(|(name, _)| &**name)
    }

    /// Whether it is known of any label that the series lack it.
    pub(crate) fn lacks_any(&self) -> bool {
        !self.is_open || self.known.iter().any(|(_, label)| label.is_gone())
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.is_open && self.names().next().is_none()
    }

    pub(crate) fn may_be_empty(&self) -> bool {
        !self.known.iter().any(|(_, label)| label.is_certain())
    }

    /// Whether only one series can have these labels.
    pub(crate) fn is_exact(&self) -> bool {
        self.is_told_apart_by(&Grouping::Only(Vec::new()))
    }

    /// Whether two series with these labels that agree on what a grouping keeps are one series.
    pub(crate) fn is_told_apart_by(&self, grouping: &Grouping) -> bool {
        let is_kept = |name: &str| grouping.keeps(name) && name != METRIC_NAME;
        !self.is_open
            && self.known.iter().all(|(name, label)| is_kept(name) || label.value().is_some())
    }

    /// Whether a grouping drops nothing from these labels.
    pub(crate) fn survive(&self, grouping: &Grouping) -> bool {
        match grouping {
            Grouping::Only(_) => !self.is_open && self.names().all(|name| grouping.keeps(name)),
            Grouping::Except(names) => names.iter().all(|name| self.get(name).is_gone()),
        }
    }

    pub(crate) fn grouped(&self, grouping: &Grouping) -> Self {
        let names = grouping.names().iter();
        match grouping {
            Grouping::Only(_) => {
                let mut labels = Self::none();
                names.for_each(|name| labels.set(name, self.get(name)));
                labels
            }
            Grouping::Except(_) => {
                let mut labels = self.clone();
                names.for_each(|name| labels.set(name, Label::gone()));
                labels.known.retain(|(name, _)| **name != *METRIC_NAME);
                labels
            }
        }
    }

    /// Those of these labels that pass a selector's matchers.
    pub(crate) fn selected(&self, matchers: &[Matcher]) -> Result<Self, Box<Conflict>> {
        let mut labels = self.clone();
        for matcher in matchers.iter().filter(|matcher| matcher.name != METRIC_NAME) {
            let (left, right) = (labels.get(&matcher.name), Label::passing(matcher));
            let both = left.meet(&right);
            if both.is_impossible() {
                return Err(Box::new(Conflict { name: matcher.name.clone(), left, right }));
            }
            labels.set(&matcher.name, both);
        }
        Ok(labels)
    }

    /// The labels that keep these series from being paired with any of `right`.
    pub(crate) fn conflicts(&self, right: &Self, matching: &Grouping) -> Vec<Conflict> {
        let compared = self.compared(right, matching).into_iter();
        compared
            .map(|name| Conflict {
                name: name.to_owned(),
                left: self.get(name),
                right: right.get(name),
            })
            .filter(|conflict| conflict.left.excludes(&conflict.right))
            .collect()
    }

    pub(crate) fn can_pair(&self, other: &Self, matching: &Grouping) -> bool {
        !self.compared(other, matching).iter().any(|name| self.get(name).excludes(&other.get(name)))
    }

    pub(crate) fn must_pair(&self, other: &Self, matching: &Grouping) -> bool {
        self.grouped(matching).is_exact()
            && other.grouped(matching).is_exact()
            && self.can_pair(other, matching)
    }

    /// These labels, given that the series was paired with one of `other`.
    pub(crate) fn paired(&self, other: &Self, matching: &Grouping) -> Self {
        let mut labels = self.clone();
        for name in self.compared(other, matching) {
            labels.set(name, self.get(name).meet(&other.get(name)));
        }
        if let Grouping::Except(ignored) = matching
            && !other.is_open
        {
            for name in ignored {
                labels.set(name, self.get(name));
            }
            labels.is_open = false;
        }
        labels
    }

    fn compared<'a>(&'a self, other: &'a Self, matching: &'a Grouping) -> Vec<&'a str> {
        let known = self.known.iter().chain(&other.known).map(|(name, _)| &**name);
        let mut names: Vec<_> = known.chain(matching.names().iter().map(String::as_str)).collect();
        names.retain(|name| matching.keeps(name) && *name != METRIC_NAME);
        names.sort_unstable();
        names.dedup();
        names
    }
}
