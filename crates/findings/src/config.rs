//! `.tenantry.yaml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tenantry_manifests::{Located, Node};

use crate::files::{folder_of, path_within, read_document};
use crate::silence::is_silenced;
use crate::{Catalogue, Conventions, Error, Report, Severity};

const FILE_NAME: &str = ".tenantry.yaml";

#[derive(Clone, Default)]
pub struct Config {
    pub fail_on: Option<Severity>,
    pub baseline: Option<PathBuf>,
    pub engine: Option<Engine>,
    pub prometheus_version: Option<PrometheusVersion>,
    pub require: Conventions,
    /// A duration as Prometheus writes one.
    pub lookback: Option<Located<String>>,
    /// Who the tenants are and what may be open between them, for the network's checks to read.
    pub isolation: Option<Node>,
    exclude: Option<Gitignore>,
    /// What its patterns are relative to.
    folder: PathBuf,
    /// `None` turns a check off.
    severities: BTreeMap<&'static str, Option<Severity>>,
}

/// What evaluates the rules.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Deserialize,
    Serialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Engine {
    Prometheus,
    VictoriaMetrics,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Deserialize,
    Serialize,
    strum::EnumString,
    strum::VariantNames,
)]
pub enum PrometheusVersion {
    #[serde(rename = "2")]
    #[strum(serialize = "2")]
    Two,
    #[default]
    #[serde(rename = "3")]
    #[strum(serialize = "3")]
    Three,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[expect(dead_code, reason = "some fields are read from their nodes, to place errors in them")]
struct ConfigFile {
    version: Option<IgnoredAny>,
    fail_on: Option<Severity>,
    baseline: Option<PathBuf>,
    engine: Option<Engine>,
    prometheus_version: Option<PrometheusVersion>,
    #[serde(default)]
    require: Conventions,
    lookback: Option<Located<String>>,
    isolation: Option<IgnoredAny>,
    exclude: Option<Vec<String>>,
    checks: Option<BTreeMap<String, String>>,
}

impl Config {
    /// The named file, or else the nearest one from the working directory up to its repository's root.
    pub fn load(named: Option<&Path>, catalogue: &Catalogue) -> Result<Self, Error> {
        let Some(path) = named.map(Path::to_path_buf).or_else(nearest_file) else {
            return Ok(Self::default());
        };
        let Some(document) = read_document(&path)? else { return Ok(Self::default()) };
        let file: ConfigFile = document.deserialize()?;
        let folder = folder_of(&path);
        let checks = document.get("checks").map_or(&[][..], Node::entries);
        Ok(Self {
            fail_on: file.fail_on,
            baseline: file.baseline.map(|baseline| folder.join(baseline)),
            engine: file.engine,
            prometheus_version: file.prometheus_version,
            require: file.require,
            lookback: file.lookback,
            isolation: document.get("isolation").cloned(),
            exclude: document.get("exclude").map(|list| patterns(&folder, list)).transpose()?,
            severities: checks
                .iter()
                .map(|(name, level)| severity_of(name, level, catalogue))
                .collect::<Result<_, _>>()?,
            folder,
        })
    }

    /// The same config, for a copy of the tree at `root`.
    pub fn for_copy(&self, root: &Path, copy: &Path) -> Self {
        let folder = self
            .folder
            .strip_prefix(root)
            .map_or_else(|_| self.folder.clone(), |inner| copy.join(inner));
        Self { folder, ..self.clone() }
    }

    /// The same config for an older copy of a folder, if the config lies in that folder or above.
    pub fn for_older(&self, folder: &Path, copy: &Path) -> Self {
        let moved =
            folder.canonicalize().ok().zip(copy.canonicalize().ok()).and_then(|(folder, copy)| {
                let inner =
                    folder.strip_prefix(&self.folder).ok().filter(|inner| copy.ends_with(inner))?;
                copy.ancestors().nth(inner.iter().count()).map(Path::to_owned)
            });
        Self { folder: moved.unwrap_or_else(|| self.folder.clone()), ..self.clone() }
    }

    pub fn excludes(&self, file: &str) -> bool {
        self.exclude.as_ref().is_some_and(|patterns| {
            path_within(&self.folder, file)
                .is_some_and(|path| patterns.matched_path_or_any_parents(path, false).is_ignore())
        })
    }

    /// Applies the config's severities, and the comments in the files.
    pub fn apply_to(&self, report: &mut Report) {
        let before = report.findings.len();
        report.findings.retain_mut(|finding| {
            let chosen = self.severities.get(finding.check.name).copied();
            let Some(severity) = chosen.unwrap_or(Some(finding.severity)) else { return false };
            finding.severity = severity;
            !is_silenced(finding)
        });
        report.coverage.silenced += before - report.findings.len();
    }
}

fn nearest_file() -> Option<PathBuf> {
    let start = std::env::current_dir().ok()?;
    let levels = start.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    (0..=levels)
        .map(|up| std::iter::repeat_n("..", up).chain([FILE_NAME]).collect::<PathBuf>())
        .find(|path| path.exists())
}

fn patterns(folder: &Path, list: &Node) -> Result<Gitignore, Error> {
    let mut builder = GitignoreBuilder::new(folder);
    for item in list.items() {
        let pattern = item.as_str().unwrap_or_default();
        let pattern =
            pattern.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(pattern);
        builder.add_line(None, pattern).map_err(|error| Error::at(item, error))?;
    }
    builder.build().map_err(|error| Error::at(list, error))
}

fn severity_of(
    name: &Node,
    level: &Node,
    catalogue: &Catalogue,
) -> Result<(&'static str, Option<Severity>), Error> {
    let check = catalogue.find(name.as_str().unwrap_or_default());
    let check = check.map_err(|error| Error::at(name, error))?;
    // A YAML 1.1 formatter rewrites `off` as `false`.
    if level.as_str() == Some("off") || level.as_bool() == Some(false) {
        return Ok((check.name, None));
    }
    match level.as_str().unwrap_or_default().parse() {
        Ok(severity) => Ok((check.name, Some(severity))),
        Err(_) => Err(Error::at(level, "expected off, advice, warning or error")),
    }
}
