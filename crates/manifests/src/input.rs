//! Reads what the user named, and accounts for everything that it could not.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use crate::node::Node;
use crate::object::Object;
use crate::source::{Source, Span};
use crate::walk::Walker;
use crate::{encoding, limits, parse, template};

/// The file name of what was read from `-`.
pub const STDIN_NAME: &str = "<stdin>";

#[derive(Debug, Default)]
pub struct Input {
    pub files: Vec<File>,
    pub skipped: Vec<Skipped>,
    /// How many files in folders were not parsed because their text was not wanted.
    pub passed_over: usize,
}

#[derive(Debug)]
pub struct File {
    pub source: Arc<Source>,
    pub documents: Vec<Node>,
}

/// A file, or one document of it, that was not read.
#[derive(Clone, Debug)]
pub struct Skipped {
    pub file: String,
    /// Where reading failed, if it got as far as text.
    pub span: Option<Span>,
    pub reason: SkipReason,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SkipReason {
    #[error("an unrendered template; render it and pipe the result in")]
    Template,
    #[error("not valid YAML: {0}")]
    Invalid(String),
    #[error("not UTF-8 or UTF-16 text")]
    NotText,
    #[error("larger than the limit of {} MiB", limits::FILE_MEBIBYTES)]
    TooLarge,
    #[error("nested deeper than the limit of {} levels", limits::NESTING)]
    TooDeep,
    #[error("its aliases expand beyond the limit of {} nodes", limits::ALIAS_NODES)]
    TooManyAliases,
    #[error("cannot be read: {0}")]
    Unreadable(String),
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.span {
            Some(span) => write!(f, "{}: {}", span.start(), self.reason),
            None => write!(f, "{}: {}", self.file, self.reason),
        }
    }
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
pub fn read(paths: &[impl AsRef<Path>], wanted: impl Fn(&str) -> bool) -> Result<Input, ReadError> {
    let mut input = Input::default();
    let walker = Walker::default();
    for path in paths.iter().map(AsRef::as_ref) {
        let failed = |source| ReadError { path: path.to_owned(), source };
        if path == Path::new("-") {
            let bytes = bounded(io::stdin().lock(), 0).map_err(failed)?;
            input.add(Path::new(STDIN_NAME), bytes, &|_| true);
        } else if path.is_dir() {
            for found in walker.files_under(path) {
                let opened = found.and_then(|file| match contents(&file) {
                    Ok(bytes) => Ok((file, bytes)),
                    Err(error) => Err((file, error.to_string())),
                });
                match opened {
                    Ok((file, bytes)) => input.add(&file, bytes, &wanted),
                    Err((file, why)) => input.skip(&file, None, SkipReason::Unreadable(why)),
                }
            }
        } else if walker.is_new(path) {
            input.add(path, contents(path).map_err(failed)?, &|_| true);
        }
    }
    Ok(input)
}

fn contents(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let file = fs::File::open(path)?;
    let size = file.metadata()?.len();
    bounded(file, size)
}

/// `None` if there is more than the limit.
fn bounded(reader: impl Read, expected_size: u64) -> io::Result<Option<Vec<u8>>> {
    let limit = limits::FILE_MEBIBYTES << 20;
    if expected_size > limit {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(usize::try_from(expected_size).unwrap_or(0));
    let size = reader.take(limit + 1).read_to_end(&mut bytes)?;
    Ok((size as u64 <= limit).then_some(bytes))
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
        self.add(Path::new(name), Some(text.into()), &|_| true);
    }

    /// Puts the files of another reading before these, but for those that both have.
    pub fn prepend(&mut self, mut other: Self) {
        let read = self.files.iter().map(|file| file.source.name());
        let known: HashSet<_> = read.chain(self.skipped.iter().map(|it| &*it.file)).collect();
        other.files.retain(|file| !known.contains(file.source.name()));
        other.skipped.retain(|skipped| !known.contains(&*skipped.file));
        self.files.splice(..0, other.files);
        self.skipped.splice(..0, other.skipped);
    }

    pub fn documents(&self) -> impl Iterator<Item = &Node> {
        self.files.iter().flat_map(|file| &file.documents)
    }

    /// Every Kubernetes object, in the order read, with `List` kinds opened.
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.documents().flat_map(Object::all_in)
    }

    fn add(&mut self, path: &Path, bytes: Option<Vec<u8>>, wanted: &dyn Fn(&str) -> bool) {
        let Some(bytes) = bytes else { return self.skip(path, None, SkipReason::TooLarge) };
        let decoded = encoding::decode(bytes);
        if !wanted(&decoded.text) {
            self.passed_over += 1;
            return;
        }
        if template::is_by_place(path, &decoded.text) {
            return self.skip(path, None, SkipReason::Template);
        }
        let source = Source::new(&name_of(path), decoded.text);
        let span = |bytes| Some(Span { source: Arc::clone(&source), bytes });
        if let Some(line) = decoded.first_bad_line {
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
                    self.skip(path, span(offset..offset), reason);
                }
            }
        }
        if !documents.is_empty() || self.skipped.len() == skipped_before {
            self.files.push(File { source, documents });
        }
    }

    fn skip(&mut self, path: &Path, span: Option<Span>, reason: SkipReason) {
        self.skipped.push(Skipped { file: name_of(path), span, reason });
    }
}

fn name_of(path: &Path) -> String {
    let short = path.strip_prefix(".").ok().filter(|short| !short.as_os_str().is_empty());
    short.unwrap_or(path).to_string_lossy().into_owned()
}
