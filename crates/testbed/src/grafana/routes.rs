//! The stand-in's endpoints.

use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::auth::{Caller, NOT_SIGNED_IN, authenticate};
use super::state::{ADMIN_USER, Account, Database, Settings, Token};
use crate::{Reply, Request};

const LISTED_TOKENS: usize = 300;

/// Outlives a wipe, so that no key comes back.
static KEYS_MADE: AtomicU64 = AtomicU64::new(0);

pub(super) fn serve(settings: &Settings, database: &mut Database, request: &Request) -> Reply {
    let Some(target) = request.path.strip_prefix(settings.sub_path) else {
        let location = format!("{}{}", settings.sub_path, request.path);
        return Reply::new(301, "").with_header("location", location);
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let caller = match authenticate(database, request) {
        Ok(caller) => caller,
        Err(_) if settings.anonymous => Caller::Anonymous,
        Err((id, message)) => return error(401, id, message),
    };
    let (org_id, role) = match &caller {
        Caller::Admin { org_id } if database.organisations.contains(org_id) => (*org_id, "Admin"),
        Caller::Admin { org_id } => (*org_id, "None"),
        Caller::Account(account) => (account.org_id, account.role.as_str()),
        Caller::Anonymous => (1, "Viewer"),
    };
    let segments: Vec<_> = path.trim_matches('/').split('/').collect();
    match (request.method.as_str(), &segments[..]) {
        ("GET", ["api", "user"]) => profile(settings, &caller),
        ("GET", ["api", "org"]) if role != "None" => reply(200, &json!({"id": org_id})),
        ("POST", ["api", "folders"]) if ["Editor", "Admin"].contains(&role) => {
            reply(200, &json!({}))
        }
        (method, ["api", "serviceaccounts", rest @ ..]) if role == "Admin" => {
            let body = serde_json::from_slice(&request.body).unwrap_or_default();
            Organisation { settings, database, id: org_id }.serve(method, rest, query, &body)
        }
        (_, ["api", "org" | "folders" | "serviceaccounts", ..]) => {
            reply(403, &json!({"title": "Access denied", "message": "Permissions needed"}))
        }
        _ => reply(404, &json!({"message": "Not found"})),
    }
}

fn profile(settings: &Settings, caller: &Caller) -> Reply {
    match caller {
        Caller::Anonymous => error(401, NOT_SIGNED_IN.0, NOT_SIGNED_IN.1),
        Caller::Admin { .. } => reply(200, &json!({"id": 1, "login": ADMIN_USER, "orgId": 1})),
        Caller::Account(_) if settings.has_no_account_profiles => {
            reply(403, &json!({"message": "Endpoint only available for users"}))
        }
        Caller::Account(Account { id, org_id, name, login, .. }) => {
            let uid = format!("service-account:{id}");
            reply(200, &json!({"id": 0, "uid": uid, "login": login, "name": name, "orgId": org_id}))
        }
    }
}

struct Organisation<'a> {
    settings: &'a Settings,
    database: &'a mut Database,
    id: i64,
}

impl Organisation<'_> {
    fn serve(&mut self, method: &str, path: &[&str], query: &str, body: &Value) -> Reply {
        let (id, rest) = match (method, path) {
            ("POST", []) => return self.create(body),
            ("GET", ["search"]) => return self.search(query),
            (_, [id, rest @ ..]) => (id.parse().unwrap_or(0), rest),
            _ => (0, path),
        };
        let Database { accounts, tokens, .. } = &mut *self.database;
        let Some(account) =
            accounts.iter_mut().find(|account| account.id == id && account.org_id == self.id)
        else {
            return error(404, "serviceaccounts.ErrNotFound", "service account not found");
        };
        match (method, rest) {
            ("PATCH", []) => {
                account.name = body["name"].as_str().unwrap_or(&account.name).to_owned();
                account.role = body["role"].as_str().unwrap_or(&account.role).to_owned();
                account.is_disabled = body["isDisabled"].as_bool().unwrap_or(account.is_disabled);
                reply(200, &json!({"id": id, "serviceaccount": account_json(account)}))
            }
            ("DELETE", []) => {
                accounts.retain(|account| account.id != id);
                tokens.retain(|token| token.account != id);
                reply(200, &json!({"message": "Service account deleted"}))
            }
            ("GET", ["tokens"]) => {
                let mut own: Vec<_> = tokens.iter().filter(|token| token.account == id).collect();
                own.sort_by_key(|token| &token.name);
                reply(200, &own.into_iter().take(LISTED_TOKENS).map(token_json).collect())
            }
            ("POST", ["tokens"]) => self.create_token(id, body),
            ("DELETE", ["tokens", token]) => {
                let is_wanted =
                    |stored: &mut Token| stored.account == id && token.parse() == Ok(stored.id);
                match tokens.extract_if(.., is_wanted).next() {
                    Some(_) => reply(200, &json!({"message": "Service account token deleted"})),
                    None => error(404, "serviceaccounts.ErrTokenNotFound", "token not found"),
                }
            }
            _ => reply(404, &json!({"message": "Not found"})),
        }
    }

    fn search(&self, query: &str) -> Reply {
        let parameter = |name: &str| {
            let mut pairs = url::form_urlencoded::parse(query.as_bytes());
            pairs.find(|(own, _)| own == name).map(|(_, value)| value.to_lowercase())
        };
        let number =
            |name| parameter(name).and_then(|digits| digits.parse().ok()).filter(|&n| n > 0);
        let (part, page) = (parameter("query").unwrap_or_default(), number("page").unwrap_or(1));
        let size: usize = self.settings.page_size.or(number("perpage")).unwrap_or(1000);
        let mut found: Vec<_> = (self.database.accounts.iter())
            .filter(|account| account.org_id == self.id)
            .filter(|account| {
                account.name.to_lowercase().contains(&part) || account.login.contains(&part)
            })
            .collect();
        found.sort_by_key(|account| &account.login);
        let listed: Vec<_> = found
            .iter()
            .skip((page - 1) * size)
            .take(size)
            .map(|account| account_json(account))
            .collect();
        let total = found.len();
        reply(
            200,
            &json!({"totalCount": total, "page": page, "perPage": size, "serviceAccounts": listed}),
        )
    }

    fn create(&mut self, body: &Value) -> Reply {
        let name = body["name"].as_str().unwrap_or_default().to_owned();
        let login = format!("sa-{}-{}", self.id, name.to_lowercase().replace(' ', "-"));
        if self.database.accounts.iter().any(|account| account.login == login) {
            return error(
                400,
                "serviceaccounts.ErrAlreadyExists",
                "service account already exists",
            );
        }
        self.database.last_user_id += 1;
        let account = Account {
            id: self.database.last_user_id,
            org_id: self.id,
            name,
            login,
            role: body["role"].as_str().unwrap_or("Viewer").to_owned(),
            is_disabled: body["isDisabled"] == true,
        };
        let created = reply(201, &account_json(&account));
        self.database.accounts.push(account);
        created
    }

    fn create_token(&mut self, account: i64, body: &Value) -> Reply {
        let name = body["name"].as_str().unwrap_or_default().to_owned();
        let seconds = body["secondsToLive"].as_i64().unwrap_or(0);
        if self.settings.max_token_lifetime.is_some_and(|most| !(1..=most).contains(&seconds)) {
            return reply(400, &json!({"message": "a lifetime within the limit must be set"}));
        }
        let Database { accounts, tokens, last_token_id, .. } = &mut *self.database;
        let is_here =
            |id| accounts.iter().any(|account| account.id == id && account.org_id == self.id);
        if tokens.iter().any(|token| token.name == name && is_here(token.account)) {
            return error(400, "serviceaccounts.ErrTokenAlreadyExists", "token already exists");
        }
        *last_token_id += 1;
        let (id, now) = (*last_token_id, Timestamp::now().as_second());
        let key = format!("glsa_standin{:025}_00000000", KEYS_MADE.fetch_add(1, Ordering::Relaxed));
        let minted = reply(200, &json!({"id": id, "name": name, "key": key}));
        let created = Timestamp::from_second(now).unwrap_or_default();
        let expiration = Timestamp::from_second(now + seconds).ok().filter(|_| seconds > 0);
        tokens.push(Token { id, account, name, key, created, expiration, is_revoked: false });
        minted
    }
}

fn account_json(account: &Account) -> Value {
    let Account { id, org_id, name, login, role, is_disabled } = account;
    json!({"id": id, "orgId": org_id, "name": name, "login": login, "role": role, "isDisabled": is_disabled})
}

fn token_json(token: &Token) -> Value {
    json!({
        "id": token.id,
        "name": token.name,
        "created": token.created,
        "expiration": token.expiration,
        "hasExpired": token.has_expired(),
        "isRevoked": token.is_revoked,
    })
}

fn error(status: u16, id: &str, message: &str) -> Reply {
    reply(status, &json!({"statusCode": status, "messageId": id, "message": message}))
}

fn reply(status: u16, body: &Value) -> Reply {
    Reply::new(status, body.to_string()).with_header("content-type", "application/json")
}
