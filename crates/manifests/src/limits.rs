//! What the reader refuses, so that no input exhausts its memory or its stack.

/// Levels of lists and mappings in a document, with its aliases expanded.
pub const MAX_NESTING: usize = 128;

/// Nodes that aliases may add to one file. Long text counts as one node for every 64 bytes.
pub const MAX_ALIAS_NODES: usize = 1_000_000;
