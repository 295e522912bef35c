//! Waiting on conditions. The deadline is only there to end a failing test, so it is long.

use std::fmt::Debug;
use std::panic::Location;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

const DEADLINE: Duration = Duration::from_secs(90);
const MAX_PAUSE: Duration = Duration::from_millis(250);

/// Tries until `attempt` succeeds. The error is that of the last attempt.
#[track_caller]
pub fn for_ok<T>(attempt: impl FnMut() -> anyhow::Result<T>) -> anyhow::Result<T> {
    for_ok_within(DEADLINE, attempt)
}

#[track_caller]
pub fn for_ok_within<T>(
    deadline: Duration,
    mut attempt: impl FnMut() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let (started, caller) = (Instant::now(), Location::caller());
    let mut pause = Duration::from_millis(10);
    loop {
        match attempt() {
            Err(_) if started.elapsed() < deadline => std::thread::sleep(pause),
            last => return last.with_context(|| format!("waited {deadline:?} at {caller}")),
        }
        pause = (pause * 3 / 2).min(MAX_PAUSE);
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    for_ok(|| holds()?.then_some(()).with_context(|| format!("still not true: {what}")))
}

/// Waits until `read` gives `expected`. The error shows what it gave last.
#[track_caller]
pub fn for_value<Found: Debug + PartialEq<Expected>, Expected: Debug>(
    expected: Expected,
    mut read: impl FnMut() -> anyhow::Result<Found>,
) -> anyhow::Result<()> {
    for_ok(|| {
        let found = read()?;
        ensure!(found == expected, "expected {expected:?}\n   found {found:?}");
        Ok(())
    })
}
