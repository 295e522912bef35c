//! One cycle: observe, decide and apply until nothing is left to do. It may be dropped or killed
//! at any point.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use tenantry_controller::{Context, Reason, Writer};

use crate::client::{Account, Connection, Grafana, Minted, TokenOwner};
use crate::decide::{Observed, ReplaceReason, Step, after, decide};
use crate::secret::{self, Record, StoredToken};
use crate::token_name::{self, TokenName};
use crate::{Cause, Failure, TokenConfig};

/// A run needs three rounds at most. The others are for retries after it loses a race.
const MAX_ROUNDS: usize = 8;
const DEADLINE: Duration = Duration::from_mins(3);
const RECHECK_DELAY: Duration = Duration::from_secs(1);

/// Something that was done, or in a dry run would be.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    reason: &'static str,
    text: String,
}

impl Reason for Change {
    fn name(&self) -> &'static str {
        self.reason
    }

    fn is_warning(&self) -> bool {
        false
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

pub struct Report {
    /// Also those made before a failure.
    pub changes: Vec<Change>,
    pub(crate) result: Result<Converged, Failure>,
}

impl Report {
    pub fn failure(&self) -> Option<&Failure> {
        self.result.as_ref().err()
    }
}

impl From<Failure> for Report {
    fn from(failure: Failure) -> Self {
        Self { changes: Vec::new(), result: Err(failure) }
    }
}

#[derive(Default)]
pub(crate) struct Converged {
    /// None if somebody else stored the token.
    pub record: Option<Record>,
    /// When the next renewal or revocation is due.
    pub next: Option<Timestamp>,
}

/// Outside a dry run, no failure means that the stored token was just seen to work.
pub async fn cycle(context: &Context, connection: &Connection, config: &TokenConfig) -> Report {
    let mut cycle = Cycle {
        writer: &context.writer,
        grafana: Grafana { connection, context },
        config: config.clone(),
        changes: Vec::new(),
        has_stored: false,
        name_was_taken: false,
    };
    let result = tokio::time::timeout(DEADLINE, cycle.converge()).await.unwrap_or_else(|_| {
        Err(Cause::GrafanaUnknown.because("the cycle did not finish within three minutes"))
    });
    Report { changes: cycle.changes, result }
}

struct Cycle<'a> {
    writer: &'a Writer,
    grafana: Grafana<'a>,
    config: TokenConfig,
    changes: Vec<Change>,
    has_stored: bool,
    name_was_taken: bool,
}

impl Cycle<'_> {
    async fn converge(&mut self) -> Result<Converged, Failure> {
        let namespace = secret::namespace_uid(self.writer, &self.config.secret).await?;
        let owner = token_name::owner(&self.config.secret, &namespace);
        self.grafana.log_in().await?;
        for _ in 0..MAX_ROUNDS {
            let Some(observed) = self.observe(&owner).await? else { continue };
            let mut decision = decide(&self.config, &observed, Timestamp::now())?;
            if self.writer.is_dry_run() {
                self.changes
                    .extend(decision.steps.iter().map(|step| dry_run_change(step, &self.config)));
                return Ok(Converged::default());
            }
            if self.has_stored {
                // However short its life, one new token a cycle is enough.
                let is_renewal = |why| {
                    matches!(
                        why,
                        ReplaceReason::NearExpiry
                            | ReplaceReason::NeverExpires
                            | ReplaceReason::Due
                    )
                };
                let is_second_renewal =
                    |step: &Step| matches!(step, Step::Replace { why, .. } if is_renewal(*why));
                decision.steps.retain(|step| !is_second_renewal(step));
            }
            if decision.steps.is_empty() {
                let record = observed.stored.matching_record().cloned();
                return Ok(Converged { record, next: decision.next });
            }
            self.apply(decision.steps, &observed).await?;
        }
        Err(Cause::Contended.because("something else keeps changing the Secret or the account"))
    }

    /// Returns nothing if the Secret changed meanwhile: its token might be missing from the list,
    /// or a listed token be about to be stored.
    async fn observe(&self, owner: &str) -> Result<Option<Observed>, Failure> {
        let stored = StoredToken::read(self.writer, &self.config.secret).await?;
        let mut accounts = self.grafana.accounts_named(&self.config.account).await?;
        if accounts.len() > 1 {
            return Err(Cause::AccountNameTaken
                .because("several service accounts have this name: rename all but one"));
        }
        let (owner, account) = (owner.to_owned(), accounts.pop());
        let mut observed = Observed { owner, stored, account, tokens: Vec::new(), bearer: None };
        if let Some(account) = &observed.account {
            observed.tokens = self.grafana.tokens(account.id).await?;
        }
        let may_work = observed.account.as_ref().is_none_or(|account| !account.is_disabled);
        if let Some(token) = observed.stored.token.as_ref().filter(|_| may_work) {
            let mut bearer = self.grafana.bearer_of(token).await?;
            // Trouble with Grafana's database can show as a 401.
            let is_known_dead = match observed.stored.matching_record() {
                Some(_) => observed.listed().is_none_or(|token| !token.is_live()),
                None => observed.tokens.is_empty(),
            };
            if bearer == TokenOwner::Rejected && !is_known_dead {
                tokio::time::sleep(RECHECK_DELAY).await;
                bearer = self.grafana.bearer_of(token).await?;
            }
            observed.bearer = Some(bearer);
        }
        Ok(self.is_current(&observed.stored).await?.then_some(observed))
    }

    async fn is_current(&self, stored: &StoredToken) -> Result<bool, Failure> {
        let again = StoredToken::read(self.writer, &self.config.secret).await?;
        Ok(again.resource_version == stored.resource_version)
    }

    async fn apply(&mut self, steps: Vec<Step>, observed: &Observed) -> Result<(), Failure> {
        // The other steps need the account's id, which the next round finds.
        let Some(account) = &observed.account else { return self.create_account().await };
        for step in steps {
            match step {
                Step::CreateAccount => self.create_account().await?,
                Step::SetRole => {
                    self.grafana.set_role(account, self.config.role).await?;
                    let (from, to) = (account.role.escape_debug(), self.config.role);
                    self.record_change(
                        "RoleRestored",
                        format!("set the account's role from {from} to {to}"),
                    );
                }
                Step::Revoke { id, name } => {
                    if self.grafana.revoke(account.id, id).await? {
                        self.record_change("TokenRevoked", format!("revoked {name}"));
                    }
                }
                Step::Replace { why, replaced } => {
                    self.replace(observed, account, why, replaced).await?;
                }
            }
        }
        Ok(())
    }

    async fn create_account(&mut self) -> Result<(), Failure> {
        // The first time, another run may just have created it.
        if self.name_was_taken {
            return Err(Cause::AccountNameTaken.because(
                "no service account has this name, but another has the login that it would get: \
                 one that was renamed, or whose name differs only in case, blanks or dashes",
            ));
        }
        let TokenConfig { account, role, .. } = &self.config;
        if self.grafana.create_account(account, *role).await? {
            self.record_change("AccountCreated", format!("created the account with role {role}"));
        } else {
            self.name_was_taken = true;
        }
        Ok(())
    }

    /// Mints, verifies and stores. Losing a race is no failure: the next round sees who won.
    async fn replace(
        &mut self,
        observed: &Observed,
        account: &Account,
        why: ReplaceReason,
        replaced: BTreeMap<String, Timestamp>,
    ) -> Result<(), Failure> {
        if self.has_stored {
            return Err(Cause::Contended
                .because(format!("a token was just stored, yet {}", why.describe())));
        }
        let (now, lifetime) = (Timestamp::now(), self.config.rotation.lifetime);
        let (owner, version) = (observed.owner.clone(), observed.stored.version());
        let name = TokenName { owner, version, minted: now }.to_string();
        let Some(minted) = self.grafana.mint(account.id, &name, lifetime).await? else {
            return Ok(());
        };
        if let Err(failure) = self.verify(&minted, account).await {
            self.discard(&minted, account).await?;
            // A run that stored its token first has rightly revoked this one.
            return if self.is_current(&observed.stored).await? { Err(failure) } else { Ok(()) };
        }

        let expires = lifetime.map(|lifetime| after(now, lifetime));
        let record = Record { name, digest: secret::digest(&minted.token), expires, replaced };
        let at = &self.config.secret;
        let Err(error) = self.writer.send(&observed.stored.write(at, &minted.token, &record)).await
        else {
            self.has_stored = true;
            self.config.rotation.rotate_after.take_if(|age| age.is_zero());
            self.record_change(
                "TokenStored",
                format!("stored {}: {}", record.name, why.describe()),
            );
            return Ok(());
        };
        // After a time-out or a 5xx the write may yet land, so the token has to stay.
        if error.code.is_some_and(|code| code < 500) {
            self.discard(&minted, account).await?;
        }
        let was_deleted = error.is_not_found() && observed.stored.resource_version.is_some();
        if error.code == Some(409) || was_deleted {
            return Ok(());
        }
        Err(secret::failure(&format!("cannot write the Secret {}", at.object), &error))
    }

    async fn verify(&self, minted: &Minted, account: &Account) -> Result<(), Failure> {
        match self.grafana.bearer_of(&minted.token).await? {
            TokenOwner::Known(identity) if identity.is(account) => Ok(()),
            TokenOwner::Unnamed => Ok(()),
            _ => Err(Cause::NewTokenRejected.because(
                "Grafana does not take a token that it has just minted for the account's, so it \
                 was not stored: a proxy may drop or replace the Authorization header",
            )),
        }
    }

    /// Takes back a token that was never stored. If that fails, a later run does it.
    async fn discard(&self, minted: &Minted, account: &Account) -> Result<(), Failure> {
        match self.grafana.revoke(account.id, minted.id).await {
            Err(failure) if failure.cause == Cause::AdminLoginRefused => return Err(failure),
            Err(failure) => tracing::warn!(%failure, "an unused token is left for a later run"),
            Ok(_) => {}
        }
        Ok(())
    }

    fn record_change(&mut self, reason: &'static str, text: String) {
        self.changes.push(Change { reason, text });
    }
}

fn dry_run_change(step: &Step, config: &TokenConfig) -> Change {
    let text = match step {
        Step::CreateAccount => format!("would create the account with role {}", config.role),
        Step::SetRole => format!("would set the account's role to {}", config.role),
        Step::Replace { why, .. } => format!("would store a new token: {}", why.describe()),
        Step::Revoke { name, .. } => format!("would revoke {name}"),
    };
    Change { reason: "DryRun", text }
}
