//! What the reader refuses, so that no input exhausts its memory or its stack.

/// Levels of lists and mappings in a document, with its aliases expanded.
pub const MAX_NESTING: usize = 128;

/// Nodes that aliases may add to one file. Long text counts as one node for every 64 bytes.
pub const MAX_ALIAS_NODES: usize = 1_000_000;

/// Seconds that one run of kustomize or helm may take.
pub const MAX_RUN_SECONDS: u64 = 20;

/// Memory that one such run may have, on Linux.
pub const MAX_RUN_MIB: u64 = 1024;

/// Files that one such run may read, with each of kustomize's objects as one.
pub const MAX_RENDER_FILES: usize = 20_000;

/// Their size in all.
pub const MAX_RENDER_MIB: u64 = 64;

/// Seconds that all runs together may take.
pub const MAX_RENDER_SECONDS: u64 = 300;

/// Kustomizations, HelmReleases and Applications that one root may lead to.
pub const MAX_DEPLOYMENTS: usize = 5_000;
