//! Reads what the user named, and accounts for everything that it could not.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use tenantry_text::{self as text, NotText};

use crate::node::Node;
use crate::object::Object;
use crate::skipped::{Contents, SkipReason, Skipped};
use crate::source::{Source, Span};
use crate::walk::{Found, Walker, is_manifest_name};
use crate::{parse, template};

/// The file name of what was read from `-`.
pub const STDIN_NAME: &str = "<stdin>";

#[derive(Clone, Debug, Default)]
pub struct Input {
    pub files: Vec<File>,
    pub skipped: Vec<Skipped>,
    /// How many files in folders were not parsed because their text was not wanted.
    pub passed_over: usize,
}

#[derive(Clone, Debug)]
pub struct File {
    pub source: Arc<Source>,
    pub documents: Vec<Node>,
}

/// A path that the user named cannot be read at all.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}", path.display())]
pub struct ReadError {
    pub path: PathBuf,
    pub source: io::Error,
}

/// Reads files, folders and `-` (stdin).
///
/// A file found in a folder is parsed only if `wanted` accepts its text, which keeps a large
/// repository quick and its unrelated templates out of [`Input::skipped`]. A file that is named is
/// always parsed. Folders are searched for YAML and JSON, through links and honouring `.gitignore`.
pub fn read(
    paths: &[impl AsRef<Path>],
    wanted: impl Fn(&str) -> bool + Sync,
) -> Result<Input, ReadError> {
    read_files(paths, &|_, text| wanted(text))
}

pub(crate) fn read_files(
    paths: &[impl AsRef<Path>],
    wanted: &(dyn Fn(&Path, &str) -> bool + Sync),
) -> Result<Input, ReadError> {
    let mut input = Input::default();
    let walker = Walker::default();
    for path in paths.iter().map(AsRef::as_ref) {
        let failed = |source| ReadError { path: path.to_owned(), source };
        if path == Path::new("-") {
            let content = text::read_from(io::stdin().lock());
            input.add(Path::new(STDIN_NAME), content, &|_| true).map_err(failed)?;
        } else if path.is_dir() {
            let files = walker.files_under(path).into_par_iter().with_max_len(1);
            for one in files.map(|found| Input::of_found(found, wanted)).collect::<Vec<_>>() {
                input.passed_over += one.passed_over;
                input.append(one);
            }
        } else if walker.is_new(path) {
            input.add(path, text::read(path), &|_| true).map_err(failed)?;
        }
    }
    // A link that was not followed may be named as well.
    let is_named =
        |file: &str| paths.iter().any(|path| name_of(path.as_ref()).trim_end_matches('/') == file);
    input.skipped.retain(|skipped| {
        !matches!(skipped.reason, SkipReason::Unreadable(_))
            || !is_named(&skipped.file)
            || !Path::new(&skipped.file).is_symlink()
    });
    Ok(input)
}

impl Input {
    /// Reads text that is already in memory, as if it were a file of that name.
    pub fn from_text(name: &str, text: impl Into<Vec<u8>>) -> Self {
        let mut input = Self::default();
        input.add_text(name, text);
        input
    }

    /// Adds text as [`Input::from_text`] reads it.
    pub fn add_text(&mut self, name: &str, text: impl Into<Vec<u8>>) {
        self.add_decoded(Path::new(name), text::decode(&text.into()), &|_| true);
    }

    fn of_found(found: Found, wanted: &dyn Fn(&Path, &str) -> bool) -> Self {
        let mut input = Self::default();
        let added = found.and_then(|file| {
            let content = text::read(&file);
            if is_manifest_name(&file) {
                let added = input.add(&file, content, &|text| wanted(&file, text));
                return added.map_err(|error| (file, error.to_string()));
            }
            if let Some(text) =
                content.ok().filter(|text| template::writes_alerts(text) && wanted(&file, text))
            {
                // Prometheus reads a rule file whatever its name.
                input.add_decoded(&file, Ok(text.clone()), &|_| true);
                let is_rule_file = |document: &Node| {
                    document.get("groups").is_some() || document.get("apiVersion").is_some()
                };
                if !input.skipped.is_empty() || !input.documents().any(is_rule_file) {
                    input = Self::default();
                    input.skip_template(&file, &text);
                }
            }
            Ok(())
        });
        if let Err((file, cause)) = added {
            input.skip(&file, None, SkipReason::Unreadable(cause));
        }
        input
    }

    pub(crate) fn of_file(path: &Path) -> Self {
        let mut input = Self::default();
        if let Err(error) = input.add(path, text::read(path), &|_| true) {
            input.skip(path, None, SkipReason::Unreadable(error.to_string()));
        }
        input
    }

    pub fn append(&mut self, mut other: Self) {
        self.files.append(&mut other.files);
        self.skipped.append(&mut other.skipped);
    }

    /// Takes files out by their names, and says how many.
    pub(crate) fn exclude(&mut self, is_excluded: impl Fn(&str) -> bool) -> usize {
        let excluded: HashSet<_> =
            self.names().filter(|name| is_excluded(name)).map(str::to_owned).collect();
        self.files.retain(|file| !excluded.contains(file.source.name()));
        self.skipped.retain(|skipped| !excluded.contains(&skipped.file));
        excluded.len()
    }

    /// Of the files, read or not. A name may come more than once.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let read = self.files.iter().map(|file| file.source.name());
        read.chain(self.skipped.iter().map(|skipped| &*skipped.file))
    }

    /// Every file that a node has its place in, by name. A rendered object may have several.
    pub fn sources(&self) -> HashMap<&str, &Arc<Source>> {
        let spans = self.documents().flat_map(Node::descendants).filter_map(Node::span);
        let mut last = None;
        let spans = spans.filter(|span| {
            last.replace(Arc::as_ptr(&span.source)) != Some(Arc::as_ptr(&span.source))
        });
        spans.map(|span| (span.source.name(), &span.source)).collect()
    }

    pub fn documents(&self) -> impl Iterator<Item = &Node> {
        self.files.iter().flat_map(|file| &file.documents)
    }

    /// Every Kubernetes object, in the order read, with `List` kinds opened.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.documents().flat_map(Object::all_in)
    }

    fn add(
        &mut self,
        path: &Path,
        content: Result<String, text::ReadError>,
        wanted: &dyn Fn(&str) -> bool,
    ) -> io::Result<()> {
        match content {
            Ok(text) => self.add_decoded(path, Ok(text), wanted),
            Err(text::ReadError::NotText(error)) => self.add_decoded(path, Err(error), wanted),
            Err(text::ReadError::TooLarge) => self.skip(path, None, SkipReason::TooLarge),
            Err(text::ReadError::Io(error)) => return Err(error),
        }
        Ok(())
    }

    fn add_decoded(
        &mut self,
        path: &Path,
        decoded: Result<String, NotText>,
        wanted: &dyn Fn(&str) -> bool,
    ) {
        let (text, invalid_line) = match decoded {
            Ok(text) => (text, None),
            Err(NotText { line, lossy }) => (lossy, Some(line)),
        };
        // With NULs between its letters, `wanted` cannot tell what a file holds: it is reported.
        if !wanted(&text) && !text.contains('\0') {
            self.passed_over += 1;
            return;
        }
        if template::is_template_path(path, &text) {
            return self.skip_template(path, &text);
        }
        let source = Source::new(&name_of(path), text);
        let span = |bytes| Some(Span { source: Arc::clone(&source), bytes });
        if let Some(line) = invalid_line {
            return self.skip(path, span(source.line_range(line)), SkipReason::NotText);
        }

        let mut documents = Vec::new();
        let skipped_before = self.skipped.len();
        for result in parse::documents(&source) {
            match result {
                Ok(document) => documents.push(document),
                Err(parse::Failure { offset, reason: SkipReason::Invalid(_) })
                    if template::explains_failure(source.text(), offset) =>
                {
                    // Even its documents that parse may be under a condition.
                    self.skipped.truncate(skipped_before);
                    return self.skip(path, span(offset..offset), SkipReason::Template);
                }
                Err(parse::Failure { offset, reason }) => {
                    let reason = reason.with_hint(source.text(), offset);
                    self.skip(path, span(offset..offset), reason);
                }
            }
        }
        if !documents.is_empty() || self.skipped.len() == skipped_before {
            self.files.push(File { source, documents });
        }
    }

    fn skip_template(&mut self, path: &Path, text: &str) {
        let (file, contents) = (name_of(path), Contents::of_broken(text).into());
        self.skipped.push(Skipped { file, span: None, reason: SkipReason::Template, contents });
    }

    fn skip(&mut self, path: &Path, span: Option<Span>, reason: SkipReason) {
        let contents = span.as_ref().map_or_else(Contents::default, |Span { source, bytes }| {
            let text = source.text();
            match reason {
                // The parser may notice only at the start of the next document.
                SkipReason::Invalid(_) => {
                    let [first, last] = [bytes.start.saturating_sub(4), bytes.start];
                    let start = template::document_at(text, first).start;
                    Contents::of_broken(
                        &text[start
                            ..template::document_at(text, last.saturating_sub(1)).end.max(start)],
                    )
                }
                SkipReason::NotText if text.contains('\0') => Contents::default(),
                _ => Contents::of_broken(text),
            }
        });
        self.skipped.push(Skipped { file: name_of(path), span, reason, contents: contents.into() });
    }
}

fn name_of(path: &Path) -> String {
    let short = path.strip_prefix(".").ok().filter(|short| !short.as_os_str().is_empty());
    short.unwrap_or(path).to_string_lossy().into_owned()
}
