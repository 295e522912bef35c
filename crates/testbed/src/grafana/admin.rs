//! What a person does to a Grafana, over HTTP alone.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::http::{Client, Response};

/// Names a real Grafana that tests may add service accounts to. Its admin's login is then in
/// variables of this name followed by `_USER` and `_PASSWORD`.
const REAL_GRAFANA: &str = "TENANTRY_TEST_GRAFANA";

#[derive(Clone)]
pub struct Admin {
    client: Client,
    pub url: String,
    pub user: String,
    pub password: String,
}

impl Admin {
    pub fn new(client: Client, url: &str, user: &str, password: &str) -> Self {
        let url = url.trim_end_matches('/').to_owned();
        Self { client, url, user: user.to_owned(), password: password.to_owned() }
    }

    /// The admin of the real Grafana that a contributor has named, if any.
    pub fn of_real_grafana() -> anyhow::Result<Option<Self>> {
        let Ok(url) = std::env::var(REAL_GRAFANA) else { return Ok(None) };
        let variable = |part| {
            let name = format!("{REAL_GRAFANA}_{part}");
            std::env::var(&name).with_context(|| format!("{REAL_GRAFANA} needs {name}"))
        };
        Ok(Some(Self::new(Client::plain(), &url, &variable("USER")?, &variable("PASSWORD")?)))
    }

    /// A request below `/api/serviceaccounts`, in organisation 1, which must succeed.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> anyhow::Result<Value> {
        let login = BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password));
        let path = format!("/api/serviceaccounts{path}");
        let answer = self.send(&format!("Basic {login}"), method, &path, body)?;
        Ok(serde_json::from_str(&answer.ok()?)?)
    }

    /// Returns its id.
    pub fn create_account(&self, name: &str, role: &str) -> anyhow::Result<i64> {
        self.call("POST", "", &json!({"name": name, "role": role}))?["id"].as_i64().context("no id")
    }

    /// The accounts that Grafana finds for a part of a name, on its first page.
    pub fn search(&self, part: &str) -> anyhow::Result<Vec<Value>> {
        let query: String = url::form_urlencoded::byte_serialize(part.as_bytes()).collect();
        let mut page = self.call("GET", &format!("/search?query={query}"), &Value::Null)?;
        Ok(serde_json::from_value(page["serviceAccounts"].take())?)
    }

    pub fn account(&self, name: &str) -> anyhow::Result<Value> {
        let mut found = self.search(name)?.into_iter();
        found.find(|account| account["name"] == name).with_context(|| format!("no account {name}"))
    }

    /// A request below the path of the account of this name.
    pub fn on_account(
        &self,
        name: &str,
        method: &str,
        path: &str,
        body: &Value,
    ) -> anyhow::Result<Value> {
        self.call(method, &format!("/{}{path}", self.account(name)?["id"]), body)
    }

    pub fn tokens(&self, account: &str) -> anyhow::Result<Vec<Value>> {
        Ok(serde_json::from_value(self.on_account(account, "GET", "/tokens", &Value::Null)?)?)
    }

    /// Returns the token itself.
    pub fn create_token(&self, account: &str, name: &str) -> anyhow::Result<String> {
        let minted = self.on_account(account, "POST", "/tokens", &json!({"name": name}))?;
        Ok(minted["key"].as_str().context("no key")?.to_owned())
    }

    /// The status that a client with this token gets.
    pub fn status_with(&self, token: &str, method: &str, path: &str) -> anyhow::Result<u16> {
        Ok(self.send(&format!("Bearer {token}"), method, path, &Value::Null)?.status)
    }

    /// Whether the token authenticates, which anonymous access cannot feign.
    pub fn accepts(&self, token: &str) -> anyhow::Result<bool> {
        // Before Grafana 11, a service account is let in and then found to have no profile.
        Ok([200, 403, 404].contains(&self.status_with(token, "GET", "/api/user")?))
    }

    fn send(
        &self,
        authorization: &str,
        method: &str,
        path: &str,
        body: &Value,
    ) -> anyhow::Result<Response> {
        let mut headers =
            vec![("authorization", authorization), ("content-type", "application/json")];
        headers.extend(authorization.starts_with("Basic").then_some(("x-grafana-org-id", "1")));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.client.send(method, &format!("{}{path}", self.url), &headers, body.as_bytes())
    }
}
