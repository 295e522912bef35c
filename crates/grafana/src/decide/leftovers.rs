//! The tokens minted for this Secret, other than the stored one: which to revoke, and when.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{Observed, after};
use crate::client::Token;
use crate::token_name::TokenName;

/// Several times as long as a run may take from minting a token to storing it.
pub(super) const ABANDONED_AFTER: Duration = Duration::from_mins(10);
/// If every run dies before it stores its token, only the newest this many are left to finish.
const MAX_IN_PROGRESS: usize = 10;
/// With no Secret, a token may be that of a failed run, or the one that clients hold from a Secret
/// since deleted. That one is older than those of the runs that have failed since.
const KEEP_OLDEST: usize = 3;

#[derive(Default)]
pub(super) struct Leftovers<'a> {
    pub to_revoke: Vec<&'a Token>,
    /// What clients may hold if the stored token is replaced now, and since when it is replaced.
    pub maybe_held: BTreeMap<String, Timestamp>,
    /// When the next token is to be revoked.
    pub next: Option<Timestamp>,
}

/// An overlap ends only when `is_converged`: while no new token is due, and the stored one works.
pub(super) fn classify(
    observed: &Observed,
    overlap: Duration,
    is_converged: bool,
    now: Timestamp,
) -> Leftovers<'_> {
    let record = observed.stored.record.as_ref();
    // Only the record of the token that is stored, and that Grafana knows, lists every replaced token.
    let is_complete = observed.listed().is_some();
    let is_recorded = |name: &str| record.is_some_and(|record| record.name == name);
    let replaced_at = |name: &str| record.and_then(|record| record.replaced.get(name)).copied();
    let mut own: Vec<_> = (observed.tokens.iter())
        .filter_map(|token| Some((token, TokenName::parse(&token.name)?)))
        // Not by the record: a copy of a Secret has the original's.
        .filter(|(_, name)| name.owner == observed.owner)
        .collect();
    own.sort_by_key(|(_, name)| name.minted);
    // A working token without a record may be any of these.
    let may_be_stored = is_converged && observed.stored.matching_record().is_none();

    let version = observed.stored.version();
    let mut leftovers = Leftovers::default();
    for (index, (token, name)) in own.iter().enumerate() {
        let replaced = replaced_at(&token.name);
        let is_of_this_version = name.version == version;
        // Storing it would have changed the version. A Secret that is absent may have been before.
        let was_never_stored =
            is_complete || (is_of_this_version && observed.stored.resource_version.is_some());
        let revoke_at = if is_recorded(&token.name) {
            None
        } else if !token.is_live() {
            Some(now)
        } else if may_be_stored {
            None
        } else if let Some(since) = replaced {
            is_converged.then(|| after(since, overlap))
        } else if !was_never_stored && (index < KEEP_OLDEST || !is_of_this_version) {
            None
        } else {
            let is_lost = !is_of_this_version || own.len() - index > MAX_IN_PROGRESS;
            Some(if is_lost { now } else { after(name.minted, ABANDONED_AFTER) })
        };

        if revoke_at.is_some_and(|at| at <= now) {
            leftovers.to_revoke.push(token);
            continue;
        }
        leftovers.next = leftovers.next.into_iter().chain(revoke_at).min();
        if token.is_live() && (is_recorded(&token.name) || replaced.is_some() || !was_never_stored)
        {
            leftovers.maybe_held.insert(token.name.clone(), replaced.unwrap_or(now));
        }
    }
    leftovers
}
