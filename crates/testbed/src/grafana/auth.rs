//! Who is asking.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;

use super::state::{ADMIN_USER, Account, Database, Token};
use crate::Request;

const MOST_FAILED_LOGINS: usize = 5;
const LOCKOUT_SECONDS: i64 = 300;

pub(super) enum Caller {
    Admin { org_id: i64 },
    Account(Account),
    Anonymous,
}

/// The `messageId` and the message of a 401.
type Refusal = (&'static str, &'static str);

pub(super) const NOT_SIGNED_IN: Refusal = ("auth.unauthorized", "Unauthorized");

pub(super) fn authenticate(database: &mut Database, request: &Request) -> Result<Caller, Refusal> {
    let org_id = request.header("x-grafana-org-id").and_then(|id| id.parse().ok());
    match request.header("authorization").and_then(|value| value.split_once(' ')) {
        Some(("Basic", encoded)) => {
            check_password(database, encoded)?;
            Ok(Caller::Admin { org_id: org_id.unwrap_or(1) })
        }
        Some(("Bearer", key)) => check_token(database, key, org_id).map(Caller::Account),
        _ => Err(NOT_SIGNED_IN),
    }
}

fn check_password(database: &mut Database, encoded: &str) -> Result<(), Refusal> {
    const REFUSED: Refusal = ("password-auth.failed", "Invalid username or password");
    let now = Timestamp::now();
    let is_recent = |at: &&Timestamp| now.duration_since(**at).as_secs() < LOCKOUT_SECONDS;
    let decoded = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let password = decoded.strip_prefix(format!("{ADMIN_USER}:").as_bytes()).ok_or(REFUSED)?;
    if database.failed_logins.iter().filter(is_recent).count() >= MOST_FAILED_LOGINS {
        return Err(REFUSED);
    }
    if password != database.admin_password.as_bytes() {
        database.failed_logins.push(now);
        return Err(REFUSED);
    }
    Ok(())
}

fn check_token(database: &Database, key: &str, org_id: Option<i64>) -> Result<Account, Refusal> {
    const INVALID: Refusal = ("api-key.invalid", "Invalid API key");
    let token = database.tokens.iter().find(|token| token.key == key).ok_or(INVALID)?;
    let account =
        database.accounts.iter().find(|account| account.id == token.account).ok_or(INVALID)?;
    if token.has_expired() {
        Err(("api-key.expired", "Expired API key"))
    } else if token.is_revoked {
        Err(("api-key.revoked", "Revoked API key"))
    } else if org_id.is_some_and(|id| id != account.org_id) {
        Err(("api-key.organization-mismatch", "API key is of another organization"))
    } else if account.is_disabled {
        Err(("identity.disabled", "Unauthorized"))
    } else {
        Ok(account.clone())
    }
}

impl Token {
    pub(super) fn has_expired(&self) -> bool {
        self.expiration.is_some_and(|at| at <= Timestamp::now())
    }
}
