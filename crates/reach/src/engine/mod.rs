//! Evaluates the policies of one end of one connection.

pub(crate) mod decide;
pub(crate) mod matching;
pub(crate) mod unknowns;
