//! The commands that need no cluster, run as a user runs them.

mod action;
mod agent;
mod check;
mod check_adoption;
mod check_base;
mod check_cases;
mod check_server;
mod checkout;
mod reach;
mod rendering;
mod tenants;
mod usage;

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

/// The arguments are split at spaces.
fn run_in(folder: &Path, arguments: &str, stdin: &str) -> Run {
    let mut input = tempfile::tempfile().expect("a scratch file");
    input.write_all(stdin.as_bytes()).and_then(|()| input.rewind()).expect("room for the input");
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenantry"));
    Run::of(command.args(arguments.split(' ')).current_dir(folder).stdin(input))
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let output = command.output().expect("tenantry starts");
        let text = |bytes| String::from_utf8(bytes).expect("text");
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}
