//! What the user, or the server, says of how the rules are evaluated.

use tenantry_findings::Engine;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// What evaluates rules other than a VMRule's. Without it, each file's content decides.
    pub engine: Option<Engine>,
    /// The engine's look-back in seconds, if it is not five minutes.
    pub lookback: Option<f64>,
    pub wants_proofs: bool,
}
