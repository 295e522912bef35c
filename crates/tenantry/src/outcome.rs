//! How a command ends: what it prints, and its exit code.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use tenantry_net::redact_userinfo;

/// The result of a command that ran. One that could not run returns an error, and exits 2.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Fine = 0,
    /// A finding, or a failure of the job that was asked for.
    Failed = 1,
    /// The input cannot settle the question.
    Depends = 3,
}

const COULD_NOT_RUN: u8 = 2;

pub(crate) fn exit_code(result: anyhow::Result<Outcome>) -> ExitCode {
    match result {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(error) => {
            // With stderr gone there is nobody left to tell; the exit code still says it.
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::from(COULD_NOT_RUN)
        }
    }
}

/// Prints help, or what is wrong with the arguments. clap quotes an argument that it does not
/// expect, which after a mistyped flag is a URL with its password.
pub(crate) fn of_usage(error: &clap::Error) -> ExitCode {
    let text = error.to_string();
    let redacted = redact_userinfo(&text);
    let _ = if error.use_stderr() && redacted != text {
        io::stderr().write_all(redacted.as_bytes())
    } else {
        error.print()
    };
    if error.use_stderr() { ExitCode::from(COULD_NOT_RUN) } else { ExitCode::SUCCESS }
}

/// Writes a result to stdout. A reader that leaves early (`| head`) changes no exit code.
pub(crate) fn print(output: impl AsRef<[u8]>) -> anyhow::Result<()> {
    stream(|stdout| stdout.write_all(output.as_ref()))
}

/// As [`print`], for a result that is too large to hold.
pub(crate) fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut stdout = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write to standard output"))
        }
        _ => Ok(()),
    }
}

/// To stderr. With that gone, the result on stdout is still worth finishing.
pub(crate) fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{message}");
}
