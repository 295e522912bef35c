//! Grafana's service-account API. Every request that changes Grafana goes through
//! [`Grafana::change`].

mod response;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Certificate, Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tenantry_controller::Context;
use tenantry_net::with_causes;
use tenantry_net::{self, BaseUrl, ClientError, Login, MAX_BODY_BYTES, excerpt, read_body};

use self::response::ApiResponse;
pub(crate) use self::response::{Account, Identity, Minted, Token, TokenOwner};
use crate::{Cause, Failure, Role};

const ACCOUNTS: &str = "/api/serviceaccounts";
const PAGE_SIZE: &str = "1000";
const MAX_PAGES: u32 = 100;
/// Grafana lists no more tokens than this, and has no second page.
const LISTED_TOKENS: usize = 300;

/// One organisation of one Grafana, and the login of its admin.
pub struct Connection {
    http: reqwest::Client,
    url: BaseUrl,
    org_id: u32,
    admin: Login,
}

impl Connection {
    pub fn new(
        url: BaseUrl,
        org_id: u32,
        admin: Login,
        ca: Option<Vec<Certificate>>,
        timeout: Duration,
    ) -> Result<Self, ClientError> {
        Ok(Self { http: tenantry_net::http_client(&url, ca, timeout)?, url, org_id, admin })
    }
}

pub(crate) struct Grafana<'a> {
    pub connection: &'a Connection,
    /// Says whether this process may write: not in a dry run, nor while it may not be the leader.
    pub context: &'a Context,
}

impl Grafana<'_> {
    /// Comes first, because elsewhere anonymous access turns a wrong password into a 403.
    pub(crate) async fn log_in(&self) -> Result<(), Failure> {
        let answer = self.send("log in", self.as_admin(Method::GET, "/api/user"), None).await?;
        let is_anonymous = answer.json::<Identity>()?.login.is_empty();
        if is_anonymous { Err(Failure::admin_refused()) } else { Ok(()) }
    }

    /// The accounts of exactly this name. Grafana searches for parts of names, and renaming can
    /// give two accounts one name.
    pub(crate) async fn accounts_named(&self, name: &str) -> Result<Vec<Account>, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            total_count: usize,
            service_accounts: Vec<Account>,
        }

        // The query becomes a LIKE pattern, in which a backslash would not match itself.
        let query = name.split('\\').next().unwrap_or_default();
        let (mut seen, mut found) = (0, Vec::<Account>::new());
        for number in 1..=MAX_PAGES {
            let request = self.as_admin(Method::GET, &format!("{ACCOUNTS}/search"));
            let parameters = [("query", query), ("perpage", PAGE_SIZE)];
            let request = request.query(&parameters).query(&[("page", number)]);
            let page: Page = self.send("search service accounts", request, None).await?.json()?;
            let count = page.service_accounts.len();
            seen += count;
            for account in page.service_accounts {
                if account.org_id != i64::from(self.connection.org_id) {
                    return Err(Cause::GrafanaUnknown.because(
                        "Grafana answered for another organisation: a proxy may drop the header \
                         X-Grafana-Org-Id",
                    ));
                }
                if account.name == name && !found.contains(&account) {
                    found.push(account);
                }
            }
            if seen >= page.total_count {
                return Ok(found);
            } else if count == 0 {
                break;
            }
        }
        Err(Cause::GrafanaUnknown.because("Grafana did not list all the accounts that it counts"))
    }

    pub(crate) async fn tokens(&self, account: i64) -> Result<Vec<Token>, Failure> {
        let request = self.as_admin(Method::GET, &format!("{ACCOUNTS}/{account}/tokens"));
        let tokens: Vec<Token> = self.send("list tokens", request, None).await?.json()?;
        if tokens.len() >= LISTED_TOKENS {
            tracing::warn!(account, "Grafana lists only 300 tokens; the rest cannot be revoked");
        }
        Ok(tokens)
    }

    /// Asks as a client would: with the token alone.
    pub(crate) async fn bearer_of(&self, token: &SecretString) -> Result<TokenOwner, Failure> {
        // Clients get the value as it is, so a line end makes it as useless as a wrong one.
        if !token.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(TokenOwner::Rejected);
        }
        let Connection { http, url, .. } = self.connection;
        let request = http.get(url.join("/api/user")).bearer_auth(token.expose_secret());
        self.send("say whose token it is", request, Some(token)).await?.bearer()
    }

    /// Returns false if the login that the name gives is taken.
    pub(crate) async fn create_account(&self, name: &str, role: Role) -> Result<bool, Failure> {
        let body = json!({"name": name, "role": role, "isDisabled": false});
        let answer = self.change("create the account", Method::POST, "", Some(body)).await?;
        if answer.is_duplicate() { Ok(false) } else { answer.json().map(|_: Map<_, _>| true) }
    }

    /// Grafana expects the name in every update, also when it stays the same.
    pub(crate) async fn set_role(&self, account: &Account, role: Role) -> Result<(), Failure> {
        let (path, body) =
            (format!("/{}", account.id), json!({"name": account.name, "role": role}));
        let answer = self.change("set the role", Method::PATCH, &path, Some(body)).await?;
        answer.json::<Map<_, _>>().map(drop)
    }

    /// Returns nothing if the name is taken.
    pub(crate) async fn mint(
        &self,
        account: i64,
        name: &str,
        lifetime: Option<Duration>,
    ) -> Result<Option<Minted>, Failure> {
        #[derive(Deserialize)]
        struct Body {
            id: i64,
            key: String,
        }

        let path = format!("/{account}/tokens");
        let body = json!({"name": name, "secondsToLive": lifetime.map_or(0, |lifetime| lifetime.as_secs())});
        let answer = self.change("mint a token", Method::POST, &path, Some(body)).await?;
        if answer.is_duplicate() {
            return Ok(None);
        }
        let Body { id, key } = answer.json().map_err(|mut failure| {
            if failure.cause == Cause::RequestRefused {
                failure.message += match lifetime {
                    None => ": it may require a lifetime (--token-lifetime, spec.tokenLifetime)",
                    Some(_) => ": the lifetime may be above its limit",
                };
            }
            failure
        })?;
        Ok(Some(Minted { id, token: key.into() }))
    }

    /// Returns false if the token was gone already.
    pub(crate) async fn revoke(&self, account: i64, token: i64) -> Result<bool, Failure> {
        let path = format!("/{account}/tokens/{token}");
        let answer = self.change("revoke a token", Method::DELETE, &path, None).await?;
        let is_gone = answer.status == StatusCode::NOT_FOUND && answer.error_body().is_some();
        if is_gone { Ok(false) } else { answer.json().map(|_: Map<_, _>| true) }
    }

    /// The one place where tenantry changes a Grafana.
    async fn change(
        &self,
        purpose: &'static str,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<ApiResponse, Failure> {
        if self.context.writer.is_dry_run() {
            return Err(Cause::RequestRefused.because(format!("a dry run may not {purpose}")));
        }
        let request = self.as_admin(method, &format!("{ACCOUNTS}{path}"));
        let request = body.iter().fold(request, RequestBuilder::json);
        // The runner checks the Lease only between polls, and it can run out within one.
        self.context.fence.guard(self.send(purpose, request, None)).await
    }

    fn as_admin(&self, method: Method, path: &str) -> RequestBuilder {
        let Connection { http, url, org_id, admin } = self.connection;
        http.request(method, url.join(path))
            .basic_auth(admin.user.expose_secret(), Some(admin.password.expose_secret()))
            // `?orgId=` would switch the organisation for the person who shares this login.
            .header("X-Grafana-Org-Id", *org_id)
    }

    async fn send(
        &self,
        purpose: &'static str,
        request: RequestBuilder,
        token: Option<&SecretString>,
    ) -> Result<ApiResponse, Failure> {
        let url = &self.connection.url;
        let unknown = |what: &str| {
            Cause::GrafanaUnknown.because(format!("asked to {purpose}, Grafana {what}"))
        };
        let no_answer = |error: reqwest::Error| {
            unknown(if error.is_timeout() { "did not answer in time" } else { "was not reached" })
                .with_detail(format!("{url}: {}", with_causes(&error.without_url())))
        };
        let request = request.header("Accept", "application/json");
        let response = request.send().await.map_err(no_answer)?;
        let status = response.status();
        let body = read_body(response).await.map_err(no_answer)?.ok_or_else(|| {
            unknown(&format!("answered with more than {} MiB", MAX_BODY_BYTES >> 20))
        })?;
        let detail = format!("{url}: HTTP {}", status.as_u16());
        let mut answer = ApiResponse { purpose, status, body, detail };
        // A limit on lifetimes is refused in plain text. Other bodies may come from a proxy.
        let plain = || (status == 400).then(|| String::from_utf8_lossy(&answer.body).into_owned());
        if let Some(words) = answer.error_body().map(|body| body.message).or_else(plain) {
            answer.detail = format!("{}: {}", answer.detail, self.excerpt(&words, token));
        }
        Ok(answer)
    }

    fn excerpt(&self, words: &str, token: Option<&SecretString>) -> String {
        let Login { user, password } = &self.connection.admin;
        let password = password.expose_secret();
        let basic = BASE64_STANDARD.encode(format!("{}:{password}", user.expose_secret()));
        let secrets = token.map(ExposeSecret::expose_secret).into_iter().chain([&basic, password]);
        excerpt(words, secrets)
    }
}
