//! A bar for each day of one line. The bars are boxes, so that they fit any width and print.

use std::fmt::Write;

use askama::Template;
use bigdecimal::BigDecimal;
use jiff::civil::Date;

use crate::decimal::Decimal;
use crate::resource::Resource;
use crate::statement::{Line, Statement};

#[derive(Template)]
#[template(path = "chart.html", whitespace = "suppress")]
pub(super) struct Chart {
    label: String,
    scale: String,
    first: Date,
    last: Date,
    days: Vec<Day>,
}

struct Day {
    title: String,
    /// Each a class, and a height in percent.
    bars: Vec<(&'static str, f64)>,
    marks: Vec<&'static str>,
}

impl Chart {
    /// `None` for a correction, or if the statement has no day to chart.
    #[expect(clippy::cast_precision_loss, reason = "only to be drawn")]
    pub(super) fn of(statement: &Statement, line: &Line) -> Option<Self> {
        let resource = line.corrects.is_none().then(|| Resource::of(&line.resource))?;
        let amounts =
            |day: usize| line.daily.each_ref().map(|days| days.get(day).copied().unwrap_or(0.0));
        let in_units = |amount: f64| rough(amount / resource.unit().size as f64);
        let peak = (0..statement.days.len())
            .map(amounts)
            .fold(0.0, |peak, [measured, held, _]| f64::max(peak, measured + held));
        let gaps: Vec<_> = statement.coverage.gaps_of(resource.source()).collect();

        let mut days = Vec::new();
        for (index, (date, day)) in statement.days.iter().enumerate() {
            let [measured, held, unknown] = amounts(index);
            let known = measured + held;
            let amount = if known > 0.0 { in_units(known) } else { "no amount".to_owned() };
            let mut title = format!("{date}: {amount}");
            if held > 0.0 {
                let _ = write!(title, ", of it {} held", in_units(held));
            }
            let has_gap =
                gaps.iter().any(|gap| gap.during.start < day.end && day.start < gap.during.end);
            let mut marks = Vec::new();
            for (is_set, class, words) in [
                (unknown > 0.0, "unknown", ", with unknown time"),
                (has_gap, "gap", ", with a gap"),
            ] {
                if is_set {
                    marks.push(class);
                    title.push_str(words);
                }
            }
            // The style gives each bar a least height: five held minutes must not vanish in a day.
            let bars = [("held", held), ("measured", measured)].into_iter();
            let bars = (bars.filter(|(_, amount)| *amount > 0.0))
                .map(|(class, amount)| (class, 100.0 * amount / peak.max(1e-9)));
            days.push(Day { title, bars: bars.collect(), marks });
        }
        Some(Self {
            label: resource.title(),
            scale: match line.figures.quantity {
                Some(_) => format!("peak {} {}", in_units(peak), resource.unit().name),
                None => "unknown".to_owned(),
            },
            first: statement.days.first()?.0,
            last: statement.days.last()?.0,
            days,
        })
    }
}

/// To about three digits.
fn rough(number: f64) -> String {
    let decimals = (0..9).find(|&power| number * 10f64.powi(power) >= 99.5).unwrap_or(9);
    let text = format!("{number:.0$}", decimals.unsigned_abs() as usize);
    text.parse().map_or(text, |rounded: BigDecimal| Decimal(rounded.normalized()).grouped())
}
