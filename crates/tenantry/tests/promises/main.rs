//! The two promises of a release: its documented interface keeps working, and what it stored opens.
//!
//! These tests use the command line and the chart only. `0.1.0/README.md` describes their data.

mod backups;
mod chart;
mod interface;
mod ledger;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tenantry_testbed::{Process, workspace_root};

/// Names a release's binary. The tests then run that, and write the lists in `interface/` from it.
const RECORD_VARIABLE: &str = "TENANTRY_RECORD";

/// Statements about what the product offers or printed, one on each line.
type Facts = BTreeSet<String>;

fn binary() -> PathBuf {
    std::env::var_os(RECORD_VARIABLE)
        .unwrap_or_else(|| env!("CARGO_BIN_EXE_tenantry").into())
        .into()
}

/// A path in the release's folder.
fn released(path: &str) -> PathBuf {
    workspace_root().join("crates/tenantry/tests/promises/0.1.0").join(path)
}

/// Fails unless every line of the release's list is among today's facts. Additions pass.
fn ensure_kept(list: &str, today: &Facts) -> Result<()> {
    let path = released(&format!("interface/{list}.txt"));
    if std::env::var_os(RECORD_VARIABLE).is_some() {
        // A JSON field that is listed with its type or value needs no line of its own.
        let is_implied = |fact: &str| {
            let mut rests = today.iter().filter_map(|other| other.strip_prefix(fact));
            rests.any(|rest| rest.starts_with(": ") || rest.starts_with(" = "))
        };
        let lines = today.iter().filter(|fact| !is_implied(fact)).flat_map(|fact| [fact, "\n"]);
        fs::write(&path, lines.collect::<String>())?;
    }
    let promised = fs::read_to_string(&path).with_context(|| path.display().to_string())?;
    ensure!(!promised.is_empty(), "{} is empty", path.display());
    let broken: Vec<_> = promised.lines().filter(|fact| !today.contains(*fact)).collect();
    ensure!(
        broken.is_empty(),
        "these lines of {} no longer hold; see \"The two promises\" in CONTRIBUTING.md:\n{}",
        path.display(),
        broken.join("\n")
    );
    Ok(())
}

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Run {
    /// Runs `tenantry` in the release's `input/`. The arguments are split at spaces.
    fn new(arguments: &str, environment: &[(&str, &str)]) -> Result<Self> {
        let mut command = Process::command(binary(), &released("input"));
        let output = command.args(arguments.split(' ')).envs(environment.to_vec()).output()?;
        Ok(Self {
            code: output.status.code().context("a signal ended tenantry")?,
            stdout: String::from_utf8(output.stdout)?,
            stderr: String::from_utf8(output.stderr)?,
        })
    }

    fn ok(self) -> Result<Self> {
        ensure!(self.code == 0, "exit code {}:\n{}{}", self.code, self.stdout, self.stderr);
        Ok(self)
    }

    fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("no JSON: {}", self.stderr))
    }
}

/// Each scalar in a value, with its path. A list's items share the path `list[]`.
fn leaves<'a>(path: &str, value: &'a Value) -> Vec<(String, &'a Value)> {
    match value {
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, field)| leaves(&format!("{path}.{key}"), field)).collect()
        }
        Value::Array(items) => {
            items.iter().flat_map(|item| leaves(&format!("{path}[]"), item)).collect()
        }
        scalar => vec![(path.to_owned(), scalar)],
    }
}

/// The fields of a JSON output, each with its type. Those that scripts branch on have their value.
fn json_fields(label: &str, output: &Value) -> Facts {
    const WITH_VALUE: [&str; 7] =
        [".check", ".class", ".severity", ".verdict", ".blocked_by[]", ".state", ".holds"];
    let mut facts = Facts::new();
    for (path, leaf) in leaves(&format!("{label} prints "), output) {
        facts.insert(match leaf {
            Value::Null => path.clone(),
            _ if WITH_VALUE.iter().any(|field| path.ends_with(field)) => format!("{path} = {leaf}"),
            Value::Bool(_) => format!("{path}: boolean"),
            Value::Number(_) => format!("{path}: number"),
            _ => format!("{path}: string"),
        });
        // A field that was null may gain a value.
        facts.insert(path);
    }
    facts
}

fn text_of(path: &Path) -> Result<&str> {
    path.to_str().context("the path is not UTF-8")
}
