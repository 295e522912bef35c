//! What one label can be. As in Prometheus, a missing label is one whose value is empty.

use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use regex_syntax::hir::literal::Seq;

use crate::promql::{MatchOp, Matcher, has_placeholder};

#[derive(Clone, Debug, Default)]
pub(crate) struct Label {
    /// All the values it can have, if they are few. They pass `tests`.
    few: Option<Rc<BTreeSet<String>>>,
    tests: Vec<Rc<Test>>,
    is_required: bool,
    /// The sorted values that a server has seen. Others may come, so they only tell whether two
    /// series pair.
    seen: Option<Arc<[String]>>,
}

#[derive(Debug)]
struct Test {
    matcher: Matcher,
    /// One of these starts every value that passes.
    prefixes: Option<Vec<Vec<u8>>>,
}

impl Label {
    pub(crate) fn any() -> Self {
        Self::default()
    }

    pub(crate) fn gone() -> Self {
        thread_local!(static GONE: Label = Label::pinned(""));
        GONE.with(Self::clone)
    }

    pub(crate) fn certain() -> Self {
        Self { is_required: true, ..Self::any() }
    }

    /// Any value, if the text is yet to be replaced.
    pub(crate) fn pinned(value: &str) -> Self {
        let few = (!has_placeholder(value)).then(|| BTreeSet::from([value.to_owned()]).into());
        Self { few, ..Self::any() }
    }

    pub(crate) fn passing(matcher: &Matcher) -> Self {
        let literals = match &matcher.op {
            _ if has_placeholder(&matcher.value) => return Self::any(),
            MatchOp::Equal => return Self::pinned(&matcher.value),
            MatchOp::NotRe(_) if matcher.value == ".+" => return Self::gone(),
            MatchOp::Re(_) | MatchOp::NotRe(_) if !is_portable(&matcher.value) => {
                return Self::any();
            }
            MatchOp::Re(pattern) => &pattern.prefixes,
            MatchOp::NotEqual | MatchOp::NotRe(_) => &Seq::infinite(),
        };
        let prefixes: Option<Vec<_>> =
            literals.literals().map(|all| all.iter().map(|one| one.as_bytes().to_vec()).collect());
        let few =
            prefixes.iter().flatten().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let few = literals.is_exact().then(|| Rc::new(few.collect()));
        let tests = vec![Rc::new(Test { matcher: matcher.clone(), prefixes })];
        Self { few, ..Self::any() }.meet(&Self { tests, ..Self::any() })
    }

    pub(crate) fn admits(&self, value: &str) -> bool {
        // Rust and Go disagree on what `.` and `\w` match beyond printable ASCII.
        let is_plain = || value.chars().all(|c| c == ' ' || c.is_ascii_graphic());
        !(self.is_required && value.is_empty())
            && self.few.as_ref().is_none_or(|few| few.contains(value))
            && self.tests.iter().all(|test| test.matcher.is_match(value) || !is_plain())
    }

    /// What satisfies both.
    pub(crate) fn meet(&self, other: &Self) -> Self {
        let few = self.few.as_ref().or(other.few.as_ref()).map(|few| {
            let passes = |value: &&String| self.admits(value) && other.admits(value);
            if few.iter().all(|value| passes(&value)) {
                Rc::clone(few)
            } else {
                Rc::new(few.iter().filter(passes).cloned().collect())
            }
        });
        let mut tests = Vec::new();
        if few.is_none() {
            tests.clone_from(&self.tests);
            let is_new = |new: &&Rc<Test>| self.tests.iter().all(|old| old.matcher != new.matcher);
            tests.extend(other.tests.iter().filter(is_new).cloned());
        }
        let seen = self.seen.clone().or_else(|| other.seen.clone());
        Self { few, tests, is_required: self.is_required || other.is_required, seen }
    }

    /// At least what satisfies either.
    pub(crate) fn join(&self, other: &Self) -> Self {
        let few =
            self.few.as_ref().zip(other.few.as_ref()).map(|(own, its)| Rc::new(&**own | &**its));
        Self { few, is_required: self.is_certain() && other.is_certain(), ..Self::any() }
    }

    pub(crate) fn seen_with(self, values: &Arc<[String]>) -> Self {
        Self { seen: Some(Arc::clone(values)), ..self }
    }

    fn seen_values(&self) -> impl Iterator<Item = &String> {
        self.seen.iter().flat_map(|seen| &**seen).filter(|value| self.admits(value))
    }

    /// Whether no value can satisfy both, or each has been seen with values and they share none.
    pub(crate) fn excludes(&self, other: &Self) -> bool {
        let is_shared = |value: &String| {
            other.seen.as_ref().is_some_and(|seen| seen.binary_search(value).is_ok())
                && other.admits(value)
        };
        let is_seen = |label: &Self| label.seen_values().next().is_some();
        self.meet(other).is_impossible()
            || (is_seen(self) && is_seen(other) && !self.seen_values().any(is_shared))
    }

    pub(crate) fn is_impossible(&self) -> bool {
        match &self.few {
            Some(few) => few.is_empty(),
            None => self.tests.iter().any(|a| self.tests.iter().any(|b| a.excludes(b))),
        }
    }

    pub(crate) fn is_certain(&self) -> bool {
        !self.admits("")
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.value() == Some("")
    }

    /// The one value that it is pinned to.
    pub(crate) fn value(&self) -> Option<&str> {
        self.few.as_ref().filter(|few| few.len() == 1)?.first().map(String::as_str)
    }

    pub(crate) fn few(&self) -> Option<&BTreeSet<String>> {
        self.few.as_deref()
    }
}

impl Test {
    fn excludes(&self, other: &Self) -> bool {
        let is_opposite =
            matches!((&self.matcher.op, &other.matcher.op), (MatchOp::Re(_), MatchOp::NotRe(_)));
        let overlap = |a: &Vec<u8>, b: &Vec<u8>| a.starts_with(b) || b.starts_with(a);
        (is_opposite && self.matcher.value == other.matcher.value)
            || self
                .prefixes
                .as_ref()
                .zip(other.prefixes.as_ref())
                .is_some_and(|(own, its)| !own.iter().any(|a| its.iter().any(|b| overlap(a, b))))
    }
}

/// Whether a pattern means to Rust what it means to Go.
pub(super) fn is_portable(pattern: &str) -> bool {
    !["&&", "--", "~~", "\\<", "\\>", "(?x", "{,", "\\b{"].iter().any(|odd| pattern.contains(odd))
        && pattern.split(']').all(|part| part.replace("[:", "").matches('[').count() < 2)
}

/// Completes "the label is ...".
impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match (&self.few, self.tests.first()) {
            _ if self.is_gone() => "missing".to_owned(),
            (Some(few), _) => {
                let shown: Vec<_> = few.iter().take(3).map(|value| format!("{value:?}")).collect();
                shown.join(" or ") + if few.len() > 3 { " or the like" } else { "" }
            }
            _ if self.seen_values().next().is_some() => {
                let shown: Vec<_> =
                    self.seen_values().take(2).map(|value| format!("{value:?}")).collect();
                shown.join(" or ")
                    + if self.seen_values().nth(2).is_some() { " or the like" } else { "" }
            }
            (None, Some(test)) if !test.matcher.value.is_empty() => match test.matcher.op {
                MatchOp::Re(_) => format!("like {:?}", test.matcher.value),
                _ => format!("never {:?}", test.matcher.value),
            },
            _ => "set".to_owned(),
        };
        f.write_str(&text)
    }
}
