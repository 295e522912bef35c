//! What to do about one token: the decision behind the command, the operator and a dry run.

mod leftovers;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::client::{Account, Token, TokenOwner};
use crate::secret::StoredToken;
use crate::token_name::TokenName;
use crate::{Cause, Failure, Rotation, TokenConfig};

/// Grafana and the Secret, which did not change while Grafana was read.
#[derive(Clone, Debug)]
pub(crate) struct Observed {
    /// What the names of this Secret's tokens have in common.
    pub owner: String,
    pub stored: StoredToken,
    pub account: Option<Account>,
    pub tokens: Vec<Token>,
    /// None if there is no token, or the account is disabled.
    pub bearer: Option<TokenOwner>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    CreateAccount,
    SetRole,
    /// Mint, verify and store, with this as the new record's replaced tokens.
    Replace {
        why: ReplaceReason,
        replaced: BTreeMap<String, Timestamp>,
    },
    Revoke {
        id: i64,
        name: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReplaceReason {
    Missing,
    Rejected,
    NotTheAccount,
    NearExpiry,
    NeverExpires,
    Due,
}

impl ReplaceReason {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Missing => "none was stored",
            Self::Rejected => "Grafana rejects the stored one",
            Self::NotTheAccount => "the stored one is not known to be the account's",
            Self::NearExpiry => "the stored one is near its expiry",
            Self::NeverExpires => "the stored one has no lifetime",
            Self::Due => "the stored one is due for rotation",
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Decision {
    pub steps: Vec<Step>,
    /// When the next renewal or revocation is due.
    pub next: Option<Timestamp>,
}

pub(crate) fn decide(
    config: &TokenConfig,
    observed: &Observed,
    now: Timestamp,
) -> Result<Decision, Failure> {
    if observed.account.as_ref().is_some_and(|account| account.is_disabled) {
        return Err(Cause::AccountDisabled.because(
            "the service account is disabled, so none of its tokens works. tenantry does \
             not undo that: enable the account in Grafana",
        ));
    }
    let renewal = renewal(observed, config.rotation);
    let why = fault(observed).or(renewal.filter(|&(at, _)| at <= now).map(|(_, why)| why));
    if why.is_some() && observed.stored.is_immutable {
        return Err(Cause::SecretUnusable.because(format!(
            "the Secret {} needs a token but is immutable",
            config.secret.object
        )));
    }

    let mut steps = match &observed.account {
        None => vec![Step::CreateAccount],
        Some(account) if account.role != config.role.to_string() => vec![Step::SetRole],
        Some(_) => Vec::new(),
    };
    let leftovers = leftovers::classify(observed, config.rotation.overlap, why.is_none(), now);
    let revoke = |token: &&Token| Step::Revoke { id: token.id, name: token.name.clone() };
    steps.extend(leftovers.to_revoke.iter().map(revoke));
    steps.extend(why.map(|why| Step::Replace { why, replaced: leftovers.maybe_held }));
    Ok(Decision { steps, next: renewal.map(|(at, _)| at).into_iter().chain(leftovers.next).min() })
}

impl Observed {
    /// Grafana's entry for the stored token, if the record says which it is.
    pub(crate) fn listed(&self) -> Option<&Token> {
        let record = self.stored.matching_record()?;
        self.tokens.iter().find(|token| token.name == record.name)
    }
}

/// Why the stored token is of no use now.
fn fault(observed: &Observed) -> Option<ReplaceReason> {
    match (&observed.bearer, &observed.account) {
        _ if observed.stored.token.is_none() => Some(ReplaceReason::Missing),
        (Some(TokenOwner::Known(identity)), Some(account)) if identity.is(account) => None,
        (Some(TokenOwner::Unnamed), _) if observed.listed().is_some_and(Token::is_live) => None,
        (Some(TokenOwner::Rejected), _) => Some(ReplaceReason::Rejected),
        _ => Some(ReplaceReason::NotTheAccount),
    }
}

/// When a token that works is to be replaced, if ever.
fn renewal(observed: &Observed, rotation: Rotation) -> Option<(Timestamp, ReplaceReason)> {
    if rotation.rotate_after == Some(Duration::ZERO) {
        return Some((Timestamp::MIN, ReplaceReason::Due));
    }
    if let Some(record) = observed.stored.matching_record() {
        let expires = observed.listed().map_or(record.expires, |token| token.expiration);
        return renewal_of(
            TokenName::parse(&record.name).map(|name| name.minted),
            expires,
            rotation,
        );
    }
    // Somebody else stored it, so it may be any of the account's: it is due once they all are.
    let live = observed.tokens.iter().filter(|token| token.is_live());
    let renewals = live.map(|token| renewal_of(token.created, token.expiration, rotation));
    renewals.collect::<Option<Vec<_>>>()?.into_iter().max_by_key(|&(at, _)| at)
}

fn renewal_of(
    minted: Option<Timestamp>,
    expires: Option<Timestamp>,
    rotation: Rotation,
) -> Option<(Timestamp, ReplaceReason)> {
    let by_expiry = match expires {
        Some(expires) => {
            let life =
                minted.and_then(|minted| Duration::try_from(expires.duration_since(minted)).ok());
            let margin = rotation.renew_before.unwrap_or(life.unwrap_or_default() / 3);
            Some((expires.checked_sub(margin).unwrap_or(Timestamp::MIN), ReplaceReason::NearExpiry))
        }
        None => rotation.lifetime.map(|_| (Timestamp::MIN, ReplaceReason::NeverExpires)),
    };
    let by_age =
        minted.zip(rotation.rotate_after).map(|(at, age)| (after(at, age), ReplaceReason::Due));
    by_expiry.into_iter().chain(by_age).min_by_key(|&(at, _)| at)
}

pub(crate) fn after(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}
