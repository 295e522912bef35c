//! From the engine's locations back to the text.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use tenantry_findings::Place;
use tenantry_manifests::{Input, Location, Source, Span};

/// The default is for a cluster, which has no text.
#[derive(Default)]
pub(super) struct Places<'a> {
    input: Option<&'a Input>,
    sources: OnceCell<HashMap<&'a str, &'a Arc<Source>>>,
}

impl<'a> Places<'a> {
    pub(super) fn in_files(input: &'a Input) -> Self {
        Self { input: Some(input), sources: OnceCell::new() }
    }

    /// From a location to the end of its line.
    pub(super) fn span(&self, location: Option<&Location>) -> Option<Span> {
        let (at, input) = location.zip(self.input)?;
        let source = self.sources.get_or_init(|| input.sources()).get(&*at.file)?;
        let line = source.line_range(at.line);
        let (offset, _) =
            source.line(at.line).char_indices().nth(at.column - 1).unwrap_or_default();
        Some(Span { source: Arc::clone(source), bytes: line.start + offset..line.end })
    }

    pub(super) fn place(&self, location: Option<&Location>) -> Place {
        let name =
            location.map_or(if self.input.is_some() { "input" } else { "cluster" }, |at| &at.file);
        self.span(location).map_or_else(|| Place::Named(name.to_owned()), Place::Text)
    }
}
