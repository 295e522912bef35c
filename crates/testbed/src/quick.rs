//! The quick tier of tests: those that start no server and use no installed program.
//!
//! No list says which they are. In a quick run a test stops when it first asks for a server or a
//! program, and `cargo xtask test --quick` counts it as left out instead of failed.

/// Set for a quick run.
pub const VARIABLE: &str = "TENANTRY_QUICK";
/// The panic message of a test that is left out.
pub const LEFT_OUT: &str = "left out of the quick tier: it needs a server or an installed program";

/// In a quick run, stops the calling test. It panics because a test might retry on an error, or
/// take it for the one that it expects.
pub fn leave_out() {
    assert!(std::env::var_os(VARIABLE).is_none(), "{LEFT_OUT}");
}
