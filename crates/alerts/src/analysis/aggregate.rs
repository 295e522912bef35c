//! Aggregations.

use super::over_time::quantiles;
use super::ranges::Ranges;
use super::values::Values;
use super::{Analyser, Assumption, Branch, Data, Label, Labels, Note, Shape, ValueKind};
use crate::promql::{Aggregate, Arithmetic, Expr, Grouping, Kind};

impl<'a> Analyser<'a, '_> {
    pub(super) fn aggregate(&mut self, expr: &'a Expr, aggregate: &'a Aggregate) -> Shape<'a> {
        let inner = self.shape(&aggregate.inner);
        let op = aggregate.op.as_str();
        let parameter = aggregate.parameter.as_ref();
        let number = self.scalar(parameter.filter(|parameter| parameter.is_scalar));
        if matches!(op, "topk" | "bottomk" | "limitk" | "limit_ratio") {
            let keeps_one = op != "limit_ratio" && number.constant().is_some_and(|k| k >= 1.0);
            if keeps_one && matches!(&inner.branches[..], [only] if only.labels.is_exact()) {
                return inner;
            }
            return Shape { never_empty: keeps_one && inner.is_certain(), ..inner.uncertain() };
        }

        if op == "count" {
            self.notes.extend(inner.ignored_bool());
        }
        if op == "count_values"
            && matches!(self.data, Data::Sample(_))
            && inner.branches.iter().any(|branch| branch.values.constant().is_none())
        {
            self.notes.push(Note::Unprovable);
        }
        let groups: Vec<_> =
            inner.branches.iter().map(|branch| self.group_of(branch, aggregate)).collect();
        let mut branches: Vec<Branch<'a>> = Vec::new();
        for (index, (branch, labels)) in inner.branches.iter().zip(&groups).enumerate() {
            let mut values = self.share_of(branch, aggregate);
            let mut is_mixed = false;
            for (other_index, (other, its)) in inner.branches.iter().zip(&groups).enumerate() {
                if other_index != index && labels.can_pair(its, &Grouping::Except(Vec::new())) {
                    let both = self.merged(op, &values, &self.share_of(other, aggregate));
                    let is_sure = other.is_always_present
                        && other.labels.is_exact()
                        && branch.labels.is_exact()
                        && labels.is_exact();
                    values = if is_sure { both } else { values.union(&both, &self.now) };
                    is_mixed = true;
                }
            }
            if op == "quantile" {
                values = quantiles(&values.at(&self.now.widest), &number).into();
            }
            let value_kind = match op {
                "count" | "count_values" | "group"
                    if branch.value_kind != ValueKind::Constant || is_mixed =>
                {
                    ValueKind::Count
                }
                "sum" | "min" | "max"
                    if !(is_mixed && branch.value_kind == ValueKind::Constant) =>
                {
                    branch.value_kind
                }
                _ if branch.value_kind == ValueKind::Constant && !is_mixed => ValueKind::Constant,
                _ => ValueKind::Measure,
            };
            let is_raw = branch.is_raw && matches!(op, "sum" | "min" | "max" | "avg");
            let result = branch.clone().relabelled(expr, labels.clone());
            self.add_group(&mut branches, Branch { values, value_kind, is_raw, ..result });
        }
        Shape { branches, ..inner }
    }

    fn group_of(&self, branch: &Branch<'a>, aggregate: &Aggregate) -> Labels {
        let mut labels = branch.labels.grouped(&aggregate.grouping);
        if let Grouping::Only(names) = &aggregate.grouping
            && self.assumes(Assumption::NamedLabels)
        {
            for name in names {
                labels.expect(name);
            }
        }
        if let Some(Kind::Text(name)) =
            aggregate.parameter.as_ref().map(|parameter| &parameter.kind)
        {
            let is_dropped = matches!(aggregate.grouping, Grouping::Except(_))
                && !aggregate.grouping.keeps(name);
            labels.set(name, if is_dropped { Label::any() } else { Label::certain() });
        }
        labels
    }

    /// The aggregate of the series that one branch has in one group.
    fn share_of(&self, branch: &Branch<'a>, aggregate: &Aggregate) -> Values {
        let is_single = branch.labels.is_told_apart_by(&aggregate.grouping);
        match aggregate.op.as_str() {
            "min" | "max" => branch.values.clone(),
            "sum" if is_single => branch.values.clone(),
            "sum" => self.range_of(branch).sums().into(),
            "avg" | "quantile" => Values { rest: branch.values.rest.hull(), ..branch.values },
            "group" => Ranges::exactly(1.0).into(),
            "count" | "count_values" => {
                Ranges::between(1.0, if is_single { 1.0 } else { 1e18 }).into()
            }
            "stddev" | "stdvar" => Ranges::at_least(0.0).or_nan().into(),
            _ => Ranges::any().into(),
        }
    }

    fn merged(&self, op: &str, own: &Values, other: &Values) -> Values {
        let either = own.union(other, &self.now);
        let rest = match op {
            "sum" | "count" | "count_values" => {
                return own.apply(Arithmetic::Add, other, &self.now);
            }
            "min" | "max" => {
                let rest_of = |values: &Values| {
                    if either.is_timeless() {
                        values.at(&self.now.widest)
                    } else {
                        values.rest.clone()
                    }
                };
                rest_of(own).extreme(&rest_of(other), if op == "min" { f64::min } else { f64::max })
            }
            _ => either.rest.hull(),
        };
        Values { rest, ..either }
    }

    /// Branches that are certain to land in one group make one series.
    fn add_group(&self, groups: &mut Vec<Branch<'a>>, new: Branch<'a>) {
        let all_labels = Grouping::Except(Vec::new());
        let Some(old) =
            groups.iter_mut().find(|old| old.labels.must_pair(&new.labels, &all_labels))
        else {
            return groups.push(new);
        };
        // One that is always there has already allowed for the others in its values.
        if new.is_always_present && !old.is_always_present {
            *old = new;
        } else if !old.is_always_present {
            let values = old.values.union(&new.values, &self.now);
            let marks_absence = old.marks_absence || new.marks_absence;
            let is_raw = old.is_raw && new.is_raw;
            if new.filters.len() < old.filters.len() && new.value_kind != ValueKind::Constant {
                *old = new;
            }
            (old.values, old.marks_absence, old.is_raw) = (values, marks_absence, is_raw);
            old.facts.clear();
        }
    }
}
