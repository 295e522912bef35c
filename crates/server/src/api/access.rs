//! Whose a token is, and what they may see. Kubernetes is asked for every request, so a right
//! that is withdrawn ends at once.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, COOKIE};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};
use moka::future::Cache;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::refusal::Refusal;

pub(super) const COOKIE_NAME: &str = "tenantry-token";
/// From an authenticating proxy, such as oauth2-proxy.
const FORWARDED_TOKEN: &str = "x-forwarded-access-token";
const MAX_TOKEN_BYTES: usize = 12 << 10;
const QUOTA: Quota =
    Quota::per_second(NonZeroU32::new(20).unwrap()).allow_burst(NonZeroU32::new(100).unwrap());
const MAX_REMEMBERED: u64 = 10_000;

/// The address that a request came from.
#[derive(Clone, Copy)]
pub(super) struct Peer(pub IpAddr);

pub(super) struct Token {
    text: SecretString,
    pub is_from_cookie: bool,
}

impl Token {
    pub(super) fn new(text: &str, is_from_cookie: bool) -> Result<Self, Refusal> {
        // The characters of a bearer token, none of which needs quoting in a cookie.
        let is_legal = |c: char| c.is_ascii_graphic() && !"\",;\\".contains(c);
        match text.trim() {
            "" => Err(Refusal::NoToken),
            text if text.len() > MAX_TOKEN_BYTES || !text.chars().all(is_legal) => {
                Err(Refusal::TokenRefused)
            }
            text => Ok(Self { text: text.into(), is_from_cookie }),
        }
    }

    pub(super) fn of(headers: &HeaderMap) -> Result<Self, Refusal> {
        let all =
            |name: &str| headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        let bearer = all(AUTHORIZATION.as_str()).filter_map(|value| {
            value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        });
        if let Some(text) = bearer.map(|(_, text)| text).chain(all(FORWARDED_TOKEN)).next() {
            return Self::new(text, false);
        }
        let mut cookies = all(COOKIE.as_str()).flat_map(|value| value.split(';'));
        let text =
            cookies.find_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='));
        Self::new(text.unwrap_or_default(), true)
    }

    pub(super) fn expose(&self) -> &str {
        self.text.expose_secret()
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct User {
    name: String,
    uid: Option<String>,
    groups: Option<Vec<String>>,
    extra: Option<BTreeMap<String, Vec<String>>>,
}

/// A kind that a user must be allowed to list.
#[derive(Clone, Copy)]
pub(super) enum Right {
    Status,
    Usage,
}

impl Right {
    pub(super) fn resource(self) -> &'static str {
        match self {
            Self::Status => "backups.backups.cozystack.io",
            Self::Usage => "workloads.cozystack.io",
        }
    }
}

/// Whose requests count together.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Sender {
    User(String),
    /// For a token that is not known to be good. Bad ones, sent through a proxy, lock out no user.
    Address(IpAddr),
}

pub(super) struct Access {
    client: Client,
    /// The users of good tokens, by the tokens' hashes.
    known: Cache<[u8; 32], String>,
    rates: Cache<Sender, Arc<DefaultDirectRateLimiter>>,
}

impl Access {
    pub(super) fn new(client: Client) -> Self {
        let idle = Duration::from_hours(1);
        Self {
            client,
            known: Cache::builder().max_capacity(MAX_REMEMBERED).time_to_idle(idle).build(),
            rates: Cache::builder().max_capacity(MAX_REMEMBERED).time_to_idle(idle).build(),
        }
    }

    pub(super) async fn user(&self, token: &Token, Peer(address): Peer) -> Result<User, Refusal> {
        let hash: [u8; 32] = Sha256::digest(token.expose()).into();
        let known = self.known.get(&hash).await;
        self.admit(known.clone().map_or(Sender::Address(address), Sender::User)).await?;

        let spec = TokenReviewSpec { token: Some(token.expose().to_owned()), audiences: None };
        let review = self.review(&TokenReview { spec, ..TokenReview::default() }).await?;
        let status = review.status.filter(|status| status.authenticated == Some(true));
        let Some(found) = status.and_then(|status| status.user) else {
            self.known.invalidate(&hash).await;
            return Err(Refusal::TokenRefused);
        };
        let name = found.username.unwrap_or_default();
        if known.is_none() {
            // A user can make any number of tokens.
            self.known.insert(hash, name.clone()).await;
            self.admit(Sender::User(name.clone())).await?;
        }
        Ok(User { name, uid: found.uid, groups: found.groups, extra: found.extra })
    }

    /// In one namespace, or in all.
    pub(super) async fn may(
        &self,
        user: &User,
        right: Right,
        namespace: Option<&str>,
    ) -> Result<bool, Refusal> {
        let (resource, group) = right.resource().split_once('.').unwrap_or_default();
        let User { name, uid, groups, extra } = user.clone();
        let spec = SubjectAccessReviewSpec {
            user: Some(name),
            uid,
            groups,
            extra,
            resource_attributes: Some(ResourceAttributes {
                verb: Some("list".to_owned()),
                group: Some(group.to_owned()),
                resource: Some(resource.to_owned()),
                namespace: namespace.map(str::to_owned),
                ..ResourceAttributes::default()
            }),
            non_resource_attributes: None,
        };
        let review =
            self.review(&SubjectAccessReview { spec, ..SubjectAccessReview::default() }).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    async fn admit(&self, sender: Sender) -> Result<(), Refusal> {
        let rate =
            self.rates.get_with(sender, async { Arc::new(RateLimiter::direct(QUOTA)) }).await;
        rate.check().map_err(|_| Refusal::TooManyRequests)
    }

    async fn review<R>(&self, review: &R) -> Result<R, Refusal>
    where
        R: kube::Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let answer = Api::all(self.client.clone()).create(&PostParams::default(), review).await;
        answer.map_err(|error| {
            Refusal::unavailable(
                "the cluster's access rules",
                tenantry_controller::ApiError::from(error),
            )
        })
    }
}
