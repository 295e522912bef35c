//! Reads and renders the files for `check` and `reach`.

use std::path::{Path, PathBuf};

use tenantry_alerts::may_hold_rules;
use tenantry_findings::Config;
use tenantry_manifests::{Overlay, RenderError, RenderOptions, Rendered};
use tenantry_paths::check::may_hold_subject;
use tenantry_reach::{Resource, some_of};

/// The files to read.
#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub paths: &'a [PathBuf],
    pub config: &'a Config,
    /// The one overlay or cluster to keep.
    pub overlay: Option<&'a str>,
    /// The checkout that these are an older copy of.
    pub original: Option<&'a Path>,
}

impl Files<'_> {
    pub fn render(&self) -> Result<Rendered, RenderError> {
        let options = RenderOptions {
            wanted: &|text| Resource::may_be_in(text) || may_hold_rules(text),
            is_excluded: &|file| self.config.excludes(file),
            overlay: self.overlay,
            original: self.original,
        };
        tenantry_manifests::render(self.paths, options)
    }

    /// For the older side of a comparison, which may lack the overlay that is named.
    pub fn render_older(&self) -> Result<Rendered, RenderError> {
        match self.render() {
            Err(RenderError::Overlay(_)) => {
                Ok(Rendered { overlays: vec![Overlay::default()], ..Rendered::default() })
            }
            rendered => rendered,
        }
    }
}

/// Names the files with a policy or a SharedService that no cluster gets.
pub fn describe_unlisted(rendered: &Rendered) -> Option<String> {
    let files = rendered.unlisted.files.iter().filter(|file| may_hold_subject(file.source.text()));
    let names: std::collections::BTreeSet<_> = files.map(|file| file.source.name()).collect();
    (!names.is_empty()).then(|| {
        format!(
            "Nothing deploys the policies in {}, so they do not count unless they are named.",
            some_of(&names, names.len())
        )
    })
}
