//! One question, or a table of them.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{anyhow, bail};
use serde_json::json;
use tenantry_reach::{Answer, Error, Expectations, PortChoice, Source, Target, Verdict};

use super::input::{InputArgs, Overlay, only};
use crate::outcome::{Outcome, print, tell};

/// Not left to clap, whose errors would repeat a URL's password.
pub(super) fn parse(
    from: &str,
    to: &str,
    port: Option<&PortChoice>,
) -> anyhow::Result<(Source, Target)> {
    let from = from.parse().map_err(|error| anyhow!("FROM: {error}"))?;
    let mut to: Target = to.parse().map_err(|error| anyhow!("TO: {error}"))?;
    if let Some(port) = port {
        to = to.with_port(port.clone()).map_err(anyhow::Error::msg)?;
    }
    Ok((from, to))
}

fn ask(overlays: &[Overlay], from: &Source, to: &Target) -> Result<Answer, Error> {
    Answer::across(
        overlays
            .iter()
            .map(|overlay| (overlay.name.as_str(), overlay.cluster.ask(from, to)))
            .collect(),
    )
}

pub(super) fn one(
    input: &InputArgs,
    (from, to): &(Source, Target),
    wants_fix: bool,
    is_json: bool,
) -> anyhow::Result<Outcome> {
    let overlays = input.load(&input.config()?, &input.network.settings(), false)?;
    let remarks = input.remarks(overlays.iter().map(|overlay| &overlay.cluster));
    let answer = ask(&overlays, from, to)?;
    let yaml = wants_fix.then(|| {
        let cluster = &only(&overlays, "--fix")?.cluster;
        anyhow::Ok(cluster.route(from, to)?.fix(from)?.to_yaml(cluster, &answer)?)
    });
    match yaml.transpose()? {
        yaml if is_json => {
            let mut result = json!(answer);
            result.as_object_mut().map(|fields| fields.remove("cni"));
            if let Some(yaml) = yaml {
                result["fix"] = json!(yaml);
            }
            remarks.print_json(result)?;
        }
        Some(yaml) => {
            tell(format_args!("{}\n{}", answer.summary(), remarks.reading));
            // In a pipe to kubectl, nobody would see the comments.
            if !io::stdout().is_terminal() {
                yaml.lines().map_while(|line| line.strip_prefix("# ")).for_each(tell);
            }
            print(yaml)?;
        }
        None => print(format!("{answer}\n{}\n", remarks.reading))?,
    }
    Ok(match answer.verdict {
        Verdict::Allow => Outcome::Fine,
        Verdict::Deny => Outcome::Failed,
        Verdict::Depends => Outcome::Depends,
    })
}

pub(super) fn expect(input: &InputArgs, table: &Path, is_json: bool) -> anyhow::Result<Outcome> {
    let expectations = Expectations::read(table)?;
    let overlays = input.load(&input.config()?, &input.network.settings(), false)?;
    let remarks = input.remarks(overlays.iter().map(|overlay| &overlay.cluster));
    let rows = expectations.check(|from, to| ask(&overlays, from, to));
    let held = rows.iter().filter(|row| row.holds).count();
    if is_json {
        remarks.print_json(json!({"rows": rows}))?;
    } else {
        let failures: Vec<_> =
            rows.iter().filter(|row| !row.holds).map(|row| format!("{row}\n")).collect();
        let (failures, total) = (failures.concat(), rows.len());
        print(format!("{failures}{held} of {total} expectations hold. {}\n", remarks.reading))?;
    }
    if let Some(row) = rows.iter().find(|row| row.error.is_some()) {
        bail!("{}:{}: {}", row.file, row.line, row.error.as_deref().unwrap_or_default());
    }
    Ok(if held == rows.len() { Outcome::Fine } else { Outcome::Failed })
}
