//! The check of files: reads them, and hands them to each analysis.

use std::path::PathBuf;

use tenantry_findings::{Config, Report};
use tenantry_manifests::ReadError;
use tenantry_paths::check as paths;
use tenantry_reach::Resource;

use crate::rules::check_input;
use crate::server::Server;
use crate::settings::Settings;

/// What is found in files and folders, with what was and was not checked.
pub fn check_files(
    paths: &[PathBuf],
    config: &Config,
    settings: &Settings,
    server: Option<&mut Server>,
) -> Result<Report, ReadError> {
    let wanted =
        |text: &str| tenantry_alerts::may_hold_rules(text) || paths::may_hold_service(text);
    let mut input = tenantry_manifests::read(paths, wanted)?;
    // Most of a repository may bear on a path, so it is parsed only if there is one to check.
    if paths::has_service(&input) {
        let folders: Vec<_> = paths.iter().filter(|path| path.is_dir()).collect();
        input.prepend(tenantry_manifests::read(&folders, Resource::may_be_in)?);
    }
    let mut report = config.exclude_from(&mut input);
    check_input(&input, &settings.rules, server, &mut report);
    paths::files(&input, settings.network.clone(), &mut report);
    Ok(report)
}
