//! The limits that keep a status small, however many tenants there are.

use super::reason::Reason;

pub(super) const MAX_GROUPS: usize = 12;
pub(super) const MAX_NAMES: usize = 20;
pub(super) const MAX_CLAIMS: usize = 5;
const MAX_MESSAGE_BYTES: usize = 512;

/// Whether a condition holds, its reason and its message.
pub(super) type Verdict = (Option<bool>, Reason, String);

pub(super) fn shortened(text: &str) -> String {
    if text.len() <= MAX_MESSAGE_BYTES {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)])
}
