//! The reference of commands and flags: what `--help` says.

use std::fmt::Write;
use std::path::Path;

use tenantry_testbed::{Process, sandbox};

pub(super) fn page(tenantry: &Path) -> anyhow::Result<String> {
    let mut page = "# Commands and flags\n".to_owned();
    describe(tenantry, &[], &mut page)?;
    Ok(page)
}

fn describe(tenantry: &Path, words: &[&str], page: &mut String) -> anyhow::Result<()> {
    let mut command = Process::command(tenantry, &sandbox::folder("help")?);
    // clap prefers the width of a terminal on stdin or stderr, and here has none.
    let help = Process::output(command.env("COLUMNS", "100").args(words).arg("--help"))?;
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    let title = [&["tenantry"], words].concat().join(" ");
    write!(page, "\n## {title}\n\n```text\n{}\n```\n", lines.join("\n"))?;

    let listed = lines.iter().skip_while(|line| **line != "Commands:").skip(1);
    let names = listed
        .take_while(|line| !line.is_empty())
        // A description's further lines are indented more, and give an empty name.
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for name in names.filter(|name| !["", "help"].contains(name)) {
        describe(tenantry, &[words, &[name]].concat(), page)?;
    }
    Ok(())
}
