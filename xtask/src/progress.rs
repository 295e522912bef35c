//! Progress on stderr: a spinner on a terminal, plain lines elsewhere.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

/// Does some work as a [`Step`].
pub(crate) fn step<T>(
    label: impl Into<String>,
    work: impl FnOnce() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let step = Step::start(label);
    let result = work()?;
    step.done();
    Ok(result)
}

/// A step under way. Dropping it without [`Step::done`] reports nothing: the error will.
pub(crate) struct Step {
    label: String,
    started: Instant,
    spinner: ProgressBar,
}

impl Step {
    pub(crate) fn start(label: impl Into<String>) -> Self {
        let label = label.into();
        let spinner = ProgressBar::new_spinner().with_message(label.clone());
        if spinner.is_hidden() {
            eprintln!("  ... {label}");
        } else {
            let style = ProgressStyle::with_template("  {spinner}   {msg} ({elapsed})");
            spinner.set_style(style.expect("the template is valid"));
            spinner.enable_steady_tick(Duration::from_millis(100));
        }
        Self { label, started: Instant::now(), spinner }
    }

    pub(crate) fn done(self) {
        self.spinner.finish_and_clear();
        eprintln!("  ok  {} ({:.1} s)", self.label, self.started.elapsed().as_secs_f64());
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.spinner.finish_and_clear();
    }
}
