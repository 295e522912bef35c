//! What an expression can return, whatever the data: an abstract interpretation of PromQL.
//!
//! The result is a [`Shape`]: a few [`Branch`]es, each a family of series with what is known of
//! their labels, their values and whether they are there. It errs one way only. Every series that
//! Prometheus could return fits some branch, and a branch is "always present" only if it truly is.
//! So an empty shape never fires, and a certain one always does.
//!
//! Whatever goes beyond the text is an [`Assumption`] that can be withdrawn, and the same analysis
//! runs on several kinds of [`Data`].

mod aggregate;
mod assumption;
mod binary;
mod facts;
mod functions;
mod label;
mod labels;
mod over_time;
mod ranges;
mod relabel;
mod sample;
mod selector;
mod sets;
mod shape;
mod values;

use std::cell::RefCell;
use std::collections::HashMap;

pub(crate) use assumption::{Assumption, Assumptions};
pub(crate) use label::Label;
pub(crate) use labels::{Conflict, Labels};
pub(crate) use ranges::Ranges;
pub(crate) use sample::{Sample, Series};
pub(crate) use selector::{EXTERNAL_LABELS, has_vanished};
pub(crate) use shape::{Branch, Cause, Empty, Filter, Note, Shape, Test, ValueKind};
use values::Now;

use crate::promql::{Arithmetic, Expr, Kind, Op, Selector};
use crate::server::Server;

/// A rule that records a metric. Its expression is `None` if it could not be read.
pub(crate) struct Recording<'a> {
    pub expr: Option<&'a Expr>,
    pub labels: &'a [(String, String)],
}

pub(crate) type Recordings<'a> = HashMap<&'a str, Vec<Recording<'a>>>;

/// What the analyses of one input share.
pub(crate) struct Context<'a, 's> {
    pub recordings: &'a Recordings<'a>,
    /// In seconds.
    pub lookback: f64,
    pub server: Option<&'s Server<'s>>,
    recorded: RefCell<HashMap<(&'a str, Assumptions), Shape<'a>>>,
}

/// What is known of the data.
#[derive(Clone, Copy)]
pub(crate) enum Data<'w> {
    Any,
    /// Anything, but these series have vanished.
    Without(&'w Selector),
    /// Anything, but these very selectors find nothing.
    Lacking(&'w [&'w Expr]),
    /// Exactly these series.
    Sample(&'w Sample),
}

pub(crate) struct Analysis<'a> {
    pub shape: Shape<'a>,
    pub notes: Vec<Note<'a>>,
}

impl Analysis<'_> {
    /// An alert, unlike a recording rule, makes no use of its result's value.
    pub(crate) fn of_rule(mut self, is_alert: bool) -> Self {
        self.notes.extend(self.shape.ignored_bool().filter(|_| is_alert));
        self
    }
}

impl<'a, 's> Context<'a, 's> {
    pub(crate) fn new(
        recordings: &'a Recordings<'a>,
        lookback: f64,
        server: Option<&'s Server<'s>>,
    ) -> Self {
        Self { recordings, lookback, server, recorded: RefCell::default() }
    }

    /// For an expression that does not live as long as the input.
    pub(crate) fn for_temporary<'b>(&self) -> Context<'b, 's>
    where
        'a: 'b,
    {
        Context::new(self.recordings, self.lookback, self.server)
    }

    pub(crate) fn analyse(
        &self,
        expr: &'a Expr,
        assumed: Assumptions,
        data: Data<'_>,
    ) -> Analysis<'a> {
        let now = if let Data::Sample(sample) = data { sample.now() } else { Now::any() };
        let mut analyser = Analyser {
            context: self,
            assumed,
            data,
            now,
            notes: Vec::new(),
            following: Vec::new(),
            recorded: HashMap::new(),
        };
        Analysis { shape: analyser.shape(expr), notes: analyser.notes }
    }
}

struct Analyser<'a, 'w> {
    context: &'w Context<'a, 'w>,
    assumed: Assumptions,
    data: Data<'w>,
    now: Now,
    notes: Vec<Note<'a>>,
    /// The recorded metrics whose rules are being analysed, outermost first.
    following: Vec<&'a str>,
    /// Like the context's, for data that no other analysis shares.
    recorded: HashMap<&'a str, Shape<'a>>,
}

impl<'a> Analyser<'a, '_> {
    fn shape(&mut self, expr: &'a Expr) -> Shape<'a> {
        let mut shape = match &expr.kind {
            Kind::Number(value) => Shape::constant(expr, Ranges::exactly(*value).into()),
            Kind::Text(_) => Shape::of(Branch::unknown(expr)),
            Kind::Selector(selector) => self.selector(expr, selector),
            Kind::Subquery(subquery) => self.subquery(expr, subquery),
            Kind::Negate(inner) => self.shape(inner).map(|branch| {
                let minus_one = Ranges::exactly(-1.0).into();
                let values = branch.values.apply(Arithmetic::Multiply, &minus_one, &self.now);
                branch.measured(expr, values)
            }),
            Kind::Call(name, arguments) => self.call(expr, name, arguments),
            Kind::Aggregate(aggregate) => self.aggregate(expr, aggregate),
            Kind::Binary(binary) => self.binary(expr, binary),
        };
        if !self.assumes(Assumption::StrictNan) && !expr.is_scalar {
            // `or` fills the gaps of its left side.
            let is_filled = expr.binary().is_some_and(|binary| binary.op == Op::Or);
            for branch in shape.branches.iter_mut().filter(|branch| branch.values.rest.has_nan()) {
                branch.is_always_present = false;
                shape.never_empty &= is_filled;
            }
        }
        shape.bounded(expr)
    }

    /// The value of a scalar argument.
    fn scalar(&mut self, expr: Option<&'a Expr>) -> Ranges {
        let Some(expr) = expr else { return Ranges::any() };
        let shape = self.shape(expr);
        shape.branches.first().map_or_else(Ranges::any, |branch| self.range_of(branch))
    }

    fn range_of(&self, branch: &Branch<'a>) -> Ranges {
        branch.values.at(&self.now.widest)
    }

    fn assumes(&self, assumption: Assumption) -> bool {
        self.assumed.has(assumption)
    }
}
