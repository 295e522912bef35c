//! Why a config, a baseline or a proof could not be read or written.

use std::io;
use std::path::PathBuf;

use tenantry_manifests::{DeserializeError, Node};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] tenantry_text::ReadError),
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
    #[error(transparent)]
    Shape(#[from] DeserializeError),
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(crate) fn at(node: &Node, message: impl std::fmt::Display) -> Self {
        let place = node.location().map(|place| format!("{place}: ")).unwrap_or_default();
        Self::Invalid(format!("{place}{message}"))
    }
}
