//! A BackupClass's entry for an application, and the parameters that are tenantry's own.

use std::collections::BTreeMap;
use std::time::Duration;

use tenantry_agent::{Compression, PartSize};
use tenantry_controller::{Object, Quantity, duration};

use super::core::{BackupClassSpec, Entry, Reference};
use super::kinds::{CLASSES, POLICIES};
use super::policy::{BackupPolicySpec, plan_name};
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
    /// A backup under this percentage of the newest good one's size is suspect.
    pub min_size: Option<u8>,
    pub drill: DrillOptions,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DrillOptions {
    /// Without it, a drill runs only when it is asked for.
    pub every: Option<Duration>,
    pub check: Option<String>,
    pub image: Option<String>,
    pub timeout: Option<Duration>,
    pub memory: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Retention {
    pub keep_last: Option<usize>,
    /// Of how many hours, days, weeks and months the newest Backup is kept.
    pub keep_periods: [usize; 4],
    pub max_age: Option<Duration>,
    pub is_dry_run: bool,
}

impl Retention {
    pub(crate) fn is_on(self) -> bool {
        self.keep_last.is_some() || self.max_age.is_some() || self.keep_periods != [0; 4]
    }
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

    pub(crate) fn min_size_percent(&self) -> u8 {
        self.min_size.unwrap_or(50)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let flag = || value.parse::<bool>().map_err(|_| "expected true or false");
        let count =
            || value.parse().ok().filter(|&count| count > 0).ok_or("expected a number from 1 up");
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
            "keep-last" => self.retention.keep_last = Some(count()?),
            "keep-hourly" => self.retention.keep_periods[0] = count()?,
            "keep-daily" => self.retention.keep_periods[1] = count()?,
            "keep-weekly" => self.retention.keep_periods[2] = count()?,
            "keep-monthly" => self.retention.keep_periods[3] = count()?,
            "min-size" => {
                let percent = value.strip_suffix('%').and_then(|number| number.parse().ok());
                let percent = percent.filter(|&percent| percent <= 100);
                self.min_size = Some(percent.ok_or("expected a percentage from 0% to 100%")?);
            }
            "drill-every" => self.drill.every = Some(duration::parse(value)?),
            "drill-timeout" => self.drill.timeout = Some(duration::parse_positive(value)?),
            "drill-check" => self.drill.check = Some(value.to_owned()),
            "drill-image" => self.drill.image = Some(value.to_owned()),
            "drill-memory" => {
                value.parse::<Quantity>().map_err(|error| error.to_string())?;
                self.drill.memory = Some(value.to_owned());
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

/// The classes and the policies, which together say how Backups are kept and drilled.
pub(crate) struct Rules {
    classes: Vec<Object>,
    policies: Vec<(String, BackupPolicySpec)>,
}

impl Rules {
    pub(crate) async fn read(api: Reader<'_>) -> Result<Self> {
        let policies = api.list(&POLICIES, "", "").await?;
        let decoded =
            |policy: &Object| Some((policy.metadata.name.to_string(), policy.decode("spec").ok()?));
        let policies = policies.iter().filter_map(decoded).collect();
        Ok(Self { classes: api.list(&CLASSES, "", "").await?, policies })
    }

    /// As [`of_backup`], with what the policy that made the Backup's Plan says in their place.
    pub(crate) fn parameters(&self, backup: &Record) -> Option<(String, Parameters)> {
        let (class, mut parameters) = of_backup(&self.classes, backup)?;
        let has_made_it = |(name, _): &&(String, _)| {
            backup.plan().is_some_and(|plan| plan == plan_name(name, &backup.spec.application_ref))
        };
        if let Some((_, policy)) = self.policies.iter().find(has_made_it) {
            policy.override_parameters(&mut parameters);
        }
        Some((class, parameters))
    }

    /// `None` without a class, and with a parameter that cannot be read: nothing then expires.
    pub(crate) fn options(&self, backup: &Record) -> Option<ClassOptions> {
        ClassOptions::of(&self.parameters(backup)?.1).ok()
    }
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
