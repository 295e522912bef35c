//! A BackupClass's entry for an application, and the parameters that are tenantry's own.

use std::collections::BTreeMap;
use std::time::Duration;

use tenantry_agent::{Compression, PartSize};
use tenantry_controller::{Object, duration};

use super::core::{BackupClassSpec, Entry, Reference};
use super::kinds::CLASSES;
use super::reader::Reader;
use super::reason::{Reason, Result};
use super::record::Record;

pub(crate) type Parameters = BTreeMap<String, String>;

/// The parameters under `tenantry.io/`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ClassOptions {
    pub timeout: Option<Duration>,
    pub jitter: Duration,
    /// For a pod that has nothing to do with the platform's bucket.
    pub skips_system_bucket: bool,
    pub skips_read_back: bool,
    pub compression: Compression,
    pub encrypts: bool,
    pub part_size: Option<PartSize>,
    pub retention: Retention,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Retention {
    pub keep_last: Option<usize>,
    pub max_age: Option<Duration>,
    pub is_dry_run: bool,
}

impl ClassOptions {
    /// A misspelt name is an error: it might be the one that asks for a dry run.
    pub(crate) fn of(parameters: &Parameters) -> Result<Self> {
        let mut options = Self::default();
        for (name, value) in parameters {
            let Some(own) = name.strip_prefix("tenantry.io/") else { continue };
            options.set(own, value.trim()).map_err(|cause| {
                Reason::InvalidParameter
                    .fail(format!("the BackupClass's parameter {name}: {cause}"))
            })?;
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let flag = || value.parse::<bool>().map_err(|_| "expected true or false");
        match name {
            "timeout" => self.timeout = Some(duration::parse_positive(value)?),
            "jitter" => self.jitter = duration::parse(value)?,
            "compression" => {
                self.compression = value.parse().map_err(|_| "expected zstd or none")?;
            }
            "encryption" if ["age", "none"].contains(&value) => self.encrypts = value == "age",
            "encryption" => return Err("expected age or none".to_owned()),
            "part-mib" => self.part_size = Some(value.parse()?),
            "system-bucket" => self.skips_system_bucket = !flag()?,
            "read-back" => self.skips_read_back = !flag()?,
            "keep-last" => {
                let count = value.parse().ok().filter(|&count| count > 0);
                self.retention.keep_last = Some(count.ok_or("expected a number from 1 up")?);
            }
            "max-age" => self.retention.max_age = Some(duration::parse_positive(value)?),
            "retention-dry-run" => self.retention.is_dry_run = flag()?,
            _ => return Err("there is no such parameter".to_owned()),
        }
        Ok(())
    }
}

pub(crate) fn entries(class: &Object) -> Vec<Entry> {
    class.decode::<BackupClassSpec>("spec").map(|spec| spec.strategies).unwrap_or_default()
}

pub(crate) fn entry_in(class: &Object, application: &Reference) -> Option<Entry> {
    entries(class).into_iter().find(|entry| {
        (entry.application.group(), &entry.application.kind)
            == (application.group(), &application.kind)
    })
}

pub(crate) async fn entry(api: Reader<'_>, class: &str, application: &Reference) -> Result<Entry> {
    let found = api.get(&CLASSES, "", class).await?.ok_or_else(|| {
        Reason::BackupClassNotFound.wait(format!("there is no BackupClass {class:?}"))
    })?;
    entry_in(&found, application).ok_or_else(|| {
        let (kind, group) = (&application.kind, application.group());
        Reason::NoStrategy
            .fail(format!("the BackupClass {class} has no strategy for {kind}.{group}"))
    })
}

/// The name of a Backup's class, and its parameters as they are now. Cozystack's
/// Backups name no class; one counts if it alone leads to the Backup's strategy.
pub(crate) fn of_backup(classes: &[Object], backup: &Record) -> Option<(String, Parameters)> {
    let named = classes
        .iter()
        .filter(|class| backup.class().is_none_or(|name| *class.metadata.name == *name));
    let mut fitting = named.filter_map(|class| {
        let entry = entry_in(class, &backup.spec.application_ref)?;
        let name = class.metadata.name.to_string();
        (entry.strategy_ref == backup.spec.strategy_ref).then_some((name, entry.parameters))
    });
    fitting.next().filter(|_| fitting.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_or_unknown_parameter_of_ours_is_refused() {
        let options =
            |name: &str, value: &str| ClassOptions::of(&[(name.into(), value.into())].into());
        assert_eq!(options("timeout", "the script's own").unwrap(), ClassOptions::default());
        assert_eq!(options("tenantry.io/keep-last", "7\n").unwrap().retention.keep_last, Some(7));
        for (name, value) in [("keep-last", "0"), ("max-age", "30"), ("retention-dryrun", "true")] {
            assert!(options(&format!("tenantry.io/{name}"), value).is_err(), "{name}");
        }
    }
}
