//! Calls to etcd's JSON gateway.

use std::path::PathBuf;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tenantry_net::{BaseUrl, excerpt, http_client_builder, read_body, read_ca, with_causes};

use crate::error::Error;
use crate::process::lossy_text;
use crate::variables;

#[derive(Default)]
pub struct EtcdOptions {
    pub url: String,
    pub ca: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

pub struct Etcd {
    url: BaseUrl,
    http: reqwest::Client,
    /// A user and its password.
    pub(super) login: Option<(String, SecretString)>,
}

pub(super) fn failed(error: impl std::error::Error + 'static) -> Error {
    Error::Etcd(with_causes(&error))
}

impl Etcd {
    /// The login, if any, comes from `ETCDCTL_USER`, as `NAME:PASSWORD`.
    pub fn new(options: &EtcdOptions) -> Result<Self, Error> {
        let (url, _) = BaseUrl::parse(&options.url).map_err(failed)?;
        let ca = options.ca.as_deref().map(read_ca).transpose().map_err(failed)?;
        let mut builder = http_client_builder(&url, ca)
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_mins(1));
        if let Some((certificate, key)) = &options.identity {
            let read = |path: &PathBuf| {
                let unreadable =
                    |cause| Error::Etcd(format!("cannot read {}: {cause}", path.display()));
                tenantry_text::read(path).map_err(unreadable)
            };
            let pem = [read(certificate)?, read(key)?].join("\n");
            builder =
                builder.identity(reqwest::Identity::from_pem(pem.as_bytes()).map_err(|_| {
                    let (certificate, key) = (certificate.display(), key.display());
                    Error::Etcd(format!(
                        "{certificate} and {key} are not a PEM certificate and its key"
                    ))
                })?);
        }
        let login = variables::read("ETCDCTL_USER")?.map(|login| {
            let (user, password) = login.split_once(':').unwrap_or((&login, ""));
            (user.to_owned(), SecretString::from(password))
        });
        Ok(Self { url, http: builder.build().map_err(failed)?, login })
    }

    pub(super) async fn session(&self) -> Result<Session<'_>, Error> {
        let mut session = Session { etcd: self, token: None };
        if let Some((name, password)) = &self.login {
            let login = json!({"name": name, "password": password.expose_secret()});
            let answer = session.call("auth/authenticate", &login).await?;
            session.token = answer["token"].as_str().map(Into::into);
        }
        Ok(session)
    }
}

pub(super) struct Session<'a> {
    etcd: &'a Etcd,
    token: Option<SecretString>,
}

impl Session<'_> {
    pub(super) async fn call(&self, method: &str, body: &Value) -> Result<Value, Error> {
        self.post(method, body).await?.json().await.map_err(failed)
    }

    pub(super) async fn post(
        &self,
        method: &str,
        body: &Value,
    ) -> Result<reqwest::Response, Error> {
        let mut request =
            self.etcd.http.post(self.etcd.url.join(&format!("/v3/{method}"))).json(body);
        if let Some(token) = &self.token {
            request = request.header("authorization", token.expose_secret());
        }
        let response = request.send().await.map_err(failed)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = read_body(response).await.ok().flatten().unwrap_or_default();
        let token = self.token.as_ref().map(ExposeSecret::expose_secret);
        Err(Error::Etcd(format!(
            "{method} answered {status}: {}",
            excerpt(&lossy_text(&body), token)
        )))
    }

    /// The most that the database may hold, in bytes. Before 3.6, only the metrics say.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a gauge of bytes")]
    pub(super) async fn quota(&self) -> Option<u64> {
        let response = self.etcd.http.get(self.etcd.url.join("/metrics")).send().await.ok()?;
        let metrics = lossy_text(&read_body(response).await.ok()??);
        let gauge =
            metrics.lines().find_map(|line| line.strip_prefix("etcd_server_quota_backend_bytes "));
        gauge?.parse::<f64>().ok().filter(|&bytes| bytes > 0.0).map(|bytes| bytes as u64)
    }
}

/// The gateway prints a 64-bit number as a string, and leaves out a zero.
pub(super) fn number<T: std::str::FromStr + Default>(field: &Value) -> T {
    field.as_str().and_then(|digits| digits.parse().ok()).unwrap_or_default()
}
