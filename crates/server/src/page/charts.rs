//! Where the marks of the page's drawings go, in percent of their width and height.

use jiff::Timestamp;
use tenantry_backup::applications::Application;
use tenantry_billing::LineSummary;

const DAY: i64 = 86_400;

pub(super) struct Timeline {
    /// What its left end is.
    pub start: String,
    pub marks: Vec<Mark>,
}

pub(super) struct Mark {
    pub x: f64,
    pub class: &'static str,
    pub title: String,
}

impl Timeline {
    /// From the oldest listed Backup to now, in whole days.
    #[expect(clippy::cast_precision_loss, reason = "only to be drawn")]
    pub(super) fn of(application: &Application, now: &Timestamp) -> Option<Self> {
        let age = |time: Timestamp| (now.as_second() - time.as_second()).max(0);
        let days = age(application.backups.last()?.taken_at) / DAY + 1;
        let marks = application.backups.iter().rev().map(|backup| {
            let drill = application.last_drill.as_ref().filter(|drill| drill.backup == backup.name);
            let (class, words) = match (backup.good, backup.verified) {
                (Some(false), _) => ("bad", "not good"),
                (Some(true), _) if drill.is_some_and(|drill| drill.restored) => {
                    ("drilled", "restored in a drill")
                }
                (Some(true), Some(true)) => ("verified", "verified"),
                _ => ("unverified", "not verified"),
            };
            Mark {
                x: 99.0 - 98.0 * age(backup.taken_at) as f64 / (days * DAY) as f64,
                class,
                title: format!(
                    "{}, {}: {words}",
                    backup.name,
                    backup.taken_at.strftime("%F %R UTC")
                ),
            }
        });
        let start = if days == 1 { "24 hours ago".to_owned() } else { format!("{days} days ago") };
        Some(Self { start, marks: marks.collect() })
    }
}

pub(super) struct UsageChart {
    pub first: String,
    pub last: String,
    pub bars: Vec<Bar>,
}

pub(super) struct Bar {
    pub x: f64,
    pub width: f64,
    pub measured: f64,
    pub held: f64,
    pub title: String,
}

impl Bar {
    /// The class, top and height of each part.
    pub(super) fn boxes(&self) -> Vec<(&'static str, f64, f64)> {
        let top = 100.0 - self.measured;
        let boxes = [("measured", top, self.measured), ("held", top - self.held, self.held)];
        boxes.into_iter().filter(|(_, _, height)| *height > 0.0).collect()
    }
}

impl UsageChart {
    #[expect(clippy::cast_precision_loss, reason = "only to be drawn")]
    pub(super) fn of(line: &LineSummary) -> Option<Self> {
        let (first, last) = (line.daily.first()?.0, line.daily.last()?.0);
        let peak =
            line.daily.iter().map(|(_, measured, held)| measured + held).fold(1e-9, f64::max);
        let step = 100.0 / line.daily.len() as f64;
        let width = (0.8 * step).min(8.0);
        let bars = line.daily.iter().enumerate().map(|(day, (date, measured, held))| Bar {
            x: (day as f64 + 0.5) * step - width / 2.0,
            width,
            measured: 100.0 * measured / peak,
            held: 100.0 * held / peak,
            title: format!("{date}: {measured:.2} measured, {held:.2} held"),
        });
        Some(Self { first: first.to_string(), last: last.to_string(), bars: bars.collect() })
    }
}
