//! A bar for each day of one line. The bars are boxes, so that they fit any width and print.

use std::io::{self, Write};

use super::html::Text;
use crate::Statement;
use crate::resource::Resource;
use crate::statement::Line;

#[expect(clippy::cast_precision_loss, reason = "only to be drawn")]
pub(super) fn draw(statement: &Statement, line: &Line, out: &mut dyn Write) -> io::Result<()> {
    let (Some((first, _)), Some((last, _))) = (statement.days.first(), statement.days.last())
    else {
        return Ok(());
    };
    let resource = Resource::of(&line.resource);
    let (label, unit) = (resource.label(), resource.unit());
    let amounts = |day: usize| line.daily.each_ref().map(|it| it.get(day).copied().unwrap_or(0.0));
    let in_units = |amount: f64| rough(amount / unit.size as f64);
    let peak = (0..statement.days.len())
        .map(amounts)
        .map(|[measured, held, _]| measured + held)
        .fold(0.0, f64::max);
    let scale = if line.figures.quantity.is_some() {
        format!("peak {} {}", in_units(peak), unit.name)
    } else {
        "unknown".to_owned()
    };
    write!(out, "<figure><figcaption><b>{}</b> {scale}</figcaption>", Text(&label))?;
    write!(out, r#"<div class="days" role="img" aria-label="{} by day, {scale}">"#, Text(&label))?;

    let gaps: Vec<_> = statement.coverage.gaps_of(resource.source()).collect();
    for (index, (date, day)) in statement.days.iter().enumerate() {
        let [measured, held, unknown] = amounts(index);
        let has_gap =
            gaps.iter().any(|gap| gap.during.start < day.end && day.start < gap.during.end);
        let known =
            if measured + held > 0.0 { in_units(measured + held) } else { "no amount".to_owned() };
        write!(out, r#"<div title="{date}: {known}"#)?;
        if held > 0.0 {
            write!(out, ", of it {} held", in_units(held))?;
        }
        let marks =
            [(unknown > 0.0, "unknown", ", with unknown time"), (has_gap, "gap", ", with a gap")];
        let marks = marks.iter().filter(|(is_set, ..)| *is_set);
        marks.clone().try_for_each(|(.., words)| write!(out, "{words}"))?;
        write!(out, r#"">"#)?;
        // The style gives each a least height: five held minutes must not vanish in a day.
        for (class, amount) in [("held", held), ("measured", measured)] {
            if amount > 0.0 {
                // A day at 0 is a hair above it, and not a full bar.
                write!(
                    out,
                    r#"<i class="{class}" style="height:{:.1}%"></i>"#,
                    100.0 * amount / peak.max(1e-9)
                )?;
            }
        }
        marks.clone().try_for_each(|(_, class, _)| write!(out, r#"<i class="{class}"></i>"#))?;
        write!(out, "</div>")?;
    }
    writeln!(
        out,
        r#"</div><div class="axis"><span>{first}</span><span>{last}</span></div></figure>"#
    )
}

/// To about three digits.
fn rough(number: f64) -> String {
    let decimals = (0..9).find(|&it| number * 10f64.powi(it) >= 99.5).unwrap_or(9);
    let text = format!("{number:.0$}", decimals.unsigned_abs() as usize);
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        text
    }
}
