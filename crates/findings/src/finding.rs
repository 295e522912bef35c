//! One thing that is wrong.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tenantry_manifests::{Location, Span};

use crate::Check;

/// Every checker builds one with [`Finding::new`] and the methods after it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    pub check: &'static Check,
    pub severity: Severity,
    pub place: Place,
    /// The rule or object at fault. A comment in it or just above it may silence the finding.
    pub scope: Option<Span>,
    pub subject: String,
    /// One sentence, which names the subject.
    pub message: String,
    /// What the finding takes for granted beyond the text. Each completes "assumes that ...".
    pub assumptions: Vec<String>,
    /// Another place that explains this one, and how.
    pub related: Option<(Span, &'static str)>,
    /// A replacement for the faulty text.
    pub fix: Option<String>,
    pub proof: Option<Proof>,
    /// A query with which the server shows the fault.
    pub query: Option<String>,
    /// The recorded metrics that the rule reads, whose rules the finding may rest on.
    pub recordings: Vec<String>,
}

impl Finding {
    pub fn new(
        check: &'static Check,
        severity: Severity,
        place: Place,
        subject: &str,
        message: String,
    ) -> Self {
        Self {
            check,
            severity,
            place,
            scope: None,
            subject: subject.to_owned(),
            message,
            assumptions: Vec::new(),
            related: None,
            fix: None,
            proof: None,
            query: None,
            recordings: Vec::new(),
        }
    }

    pub fn in_scope(self, scope: Option<&Span>) -> Self {
        Self { scope: scope.cloned(), ..self }
    }

    pub fn assuming(mut self, assumption: impl Into<String>) -> Self {
        self.assumptions.push(assumption.into());
        self
    }

    pub fn related_to(self, span: Option<&Span>, label: &'static str) -> Self {
        Self { related: span.map(|span| (span.clone(), label)), ..self }
    }

    pub fn with_fix(self, fix: Option<String>) -> Self {
        Self { fix, ..self }
    }

    pub fn shown_by(self, query: impl Into<String>) -> Self {
        Self { query: Some(query.into()), ..self }
    }

    /// What it underlines, without white space. Unlike its line, this outlasts edits elsewhere.
    pub(crate) fn underlined(&self) -> String {
        self.place.span().map_or("", Span::text).split_whitespace().collect()
    }

    /// Lowers the severity, if it is higher.
    pub fn at_most(self, severity: Severity) -> Self {
        Self { severity: self.severity.min(severity), ..self }
    }

    pub(crate) fn proof_path(&self) -> Option<String> {
        Some(self.proof.as_ref()?.written_to.as_ref()?.to_string_lossy().into_owned())
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Advice,
    /// Rests on naming or intent, or spoils only a part.
    Warning,
    /// Follows from the text.
    Error,
}

#[derive(Clone, Debug)]
pub enum Place {
    Text(Span),
    /// What has no text to point into, such as an object in a cluster.
    Named(String),
}

impl Place {
    pub fn file(&self) -> &str {
        match self {
            Self::Text(span) => span.source.name(),
            Self::Named(name) => name,
        }
    }

    pub fn span(&self) -> Option<&Span> {
        match self {
            Self::Text(span) => Some(span),
            Self::Named(_) => None,
        }
    }

    pub fn start(&self) -> Option<Location> {
        self.span().map(Span::start)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.start() {
            Some(start) => start.fmt(f),
            None => f.write_str(self.file()),
        }
    }
}

/// Files with which another program shows the fault.
#[derive(Clone, Debug)]
pub struct Proof {
    /// Names and texts. The last is the one to run.
    pub files: Vec<(String, String)>,
    /// The command that runs it, less the path.
    pub command: &'static str,
    pub written_to: Option<PathBuf>,
}
