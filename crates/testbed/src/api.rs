//! A blocking client for the API server that speaks JSON values.
//!
//! A kind is written `Pod`, or `Backup.backups.cozystack.io` where groups share it. An object is
//! written `namespace/name`, or `name` if its kind has no namespace.

use std::sync::{Arc, Mutex};

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::http::{self, Client, Response};
use crate::json::{items, text};
use crate::mutex::lock;
use crate::wait;

const JSON: &str = "application/json";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    authorization: String,
    kinds: Arc<Mutex<Vec<Kind>>>,
}

#[derive(Clone)]
struct Kind {
    name: String,
    group: String,
    /// The path up to the namespace.
    prefix: String,
    plural: String,
}

impl Api {
    pub fn new(client: Client, url: &str, token: &str) -> Self {
        let authorization = format!("Bearer {token}");
        Self { client, url: url.to_owned(), authorization, kinds: Arc::default() }
    }

    pub fn get(&self, kind: &str, object: &str) -> anyhow::Result<Value> {
        self.find(kind, object)?.with_context(|| format!("there is no {kind} {object}"))
    }

    pub fn find(&self, kind: &str, object: &str) -> anyhow::Result<Option<Value>> {
        let response = self.send("GET", &self.path(kind, object)?, JSON, &Value::Null)?;
        (response.status != 404).then(|| parse(response)).transpose()
    }

    /// The objects in a namespace, or with `""` in all.
    pub fn list(&self, kind: &str, namespace: &str) -> anyhow::Result<Vec<Value>> {
        let mut list = self.get(kind, &format!("{namespace}/"))?;
        Ok(std::mem::take(list["items"].as_array_mut().context("not a list")?))
    }

    /// Creates an object, and gives it the status that it names, as its controller would.
    pub fn create(&self, object: &Value) -> anyhow::Result<Value> {
        let (kind, namespace, name) = identify(object)?;
        let created = parse(self.send(
            "POST",
            &self.path(&kind, &format!("{namespace}/"))?,
            JSON,
            object,
        )?)?;
        match &object["status"] {
            status if status.is_null() || *status == created["status"] => Ok(created),
            status => self.set_status(&kind, &format!("{namespace}/{name}"), status),
        }
    }

    /// A server-side apply. A CRD is waited for until it is served.
    pub fn apply(&self, object: &Value) -> anyhow::Result<Value> {
        let (kind, namespace, name) = identify(object)?;
        let path = self.path(&kind, &format!("{namespace}/{name}"))?;
        let path = format!("{path}?fieldManager=testbed&force=true&fieldValidation=Strict");
        let applied = parse(self.send("PATCH", &path, "application/apply-patch+yaml", object)?)?;
        if object["kind"] == "CustomResourceDefinition" {
            let spec = &object["spec"];
            let kind = format!("{}.{}", text(&spec["names"]["kind"]), text(&spec["group"]));
            wait::for_ok(|| self.list(&kind, ""))?;
        }
        Ok(applied)
    }

    /// Applies every document, and returns them.
    pub fn apply_yaml(&self, yaml: &str) -> anyhow::Result<Vec<Value>> {
        crate::objects::from_yaml(yaml)?.iter().map(|object| self.apply(object)).collect()
    }

    /// A JSON merge patch.
    pub fn patch(&self, kind: &str, object: &str, patch: &Value) -> anyhow::Result<Value> {
        parse(self.send(
            "PATCH",
            &self.path(kind, object)?,
            "application/merge-patch+json",
            patch,
        )?)
    }

    /// Merges into the status subresource.
    pub fn set_status(&self, kind: &str, object: &str, status: &Value) -> anyhow::Result<Value> {
        self.patch(kind, &format!("{object}/status"), &json!({"status": status}))
    }

    /// Deletes with no grace period, which no kubelet would be there to end.
    pub fn delete(&self, kind: &str, object: &str) -> anyhow::Result<()> {
        let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        self.send("DELETE", &self.path(kind, object)?, JSON, &options)?.ok().map(drop)
    }

    /// Deletes a namespace that holds nothing, as its controller would.
    pub fn remove_namespace(&self, name: &str) -> anyhow::Result<()> {
        let Some(namespace) = self.find("Namespace", name)? else { return Ok(()) };
        if namespace["metadata"]["deletionTimestamp"].is_null() {
            self.delete("Namespace", name)?;
        }
        let emptied = crate::objects::merged(
            self.get("Namespace", name)?,
            &json!({"spec": {"finalizers": []}}),
        );
        self.send("PUT", &(self.path("Namespace", name)? + "/finalize"), JSON, &emptied)?
            .ok()
            .map(drop)
    }

    pub fn secret_value(&self, secret: &str, key: &str) -> anyhow::Result<String> {
        let secret = self.get("Secret", secret)?;
        let encoded = secret["data"][key].as_str().with_context(|| format!("no key {key}"))?;
        Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
    }

    /// The Events in a namespace that have this reason.
    pub fn events(&self, namespace: &str, reason: &str) -> anyhow::Result<Vec<Value>> {
        let events = self.list("Event", namespace)?;
        Ok(events.into_iter().filter(|event| event["reason"] == reason).collect())
    }

    /// How many requests to change these resources the server has had, from anyone.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a counter")]
    pub fn writes_to(&self, plurals: &[&str]) -> anyhow::Result<u64> {
        let metrics = self.send("GET", "/metrics", JSON, &Value::Null)?.ok()?;
        let mut writes = 0.0;
        for plural in plurals {
            for verb in ["POST", "PUT", "PATCH", "APPLY", "DELETE"] {
                let labels = [&*format!("resource={plural:?}"), &format!("verb={verb:?}")];
                writes += http::sum_of(&metrics, "apiserver_request_total", &labels);
            }
        }
        Ok(writes as u64)
    }

    /// Any request. A null body is none.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        media: &str,
        body: &Value,
    ) -> anyhow::Result<Response> {
        let media = if method == "GET" { ("accept", media) } else { ("content-type", media) };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let headers = [("authorization", &*self.authorization), media];
        // After a CRD has changed, the server answers 429 until it has filled its cache again.
        crate::wait::for_ok(|| {
            match self.client.send(
                method,
                &format!("{}{path}", self.url),
                &headers,
                body.as_bytes(),
            ) {
                Ok(answer) if answer.status == 429 => anyhow::bail!("HTTP 429: {}", answer.body),
                other => Ok(other),
            }
        })?
    }

    /// The URL path of an object, or of a collection if the name is empty.
    pub fn path(&self, kind: &str, object: &str) -> anyhow::Result<String> {
        let Kind { prefix, plural, .. } = self.kind(kind)?;
        let is_scoped = |(_, rest): &(&str, &str)| *rest != "status";
        let path = match object.split_once('/').filter(is_scoped).unwrap_or(("", object)) {
            ("", name) => format!("{prefix}/{plural}/{name}"),
            (namespace, name) => format!("{prefix}/namespaces/{namespace}/{plural}/{name}"),
        };
        Ok(path.trim_end_matches('/').to_owned())
    }

    fn kind(&self, wanted: &str) -> anyhow::Result<Kind> {
        let (name, group) =
            wanted.split_once('.').map_or((wanted, None), |(name, group)| (name, Some(group)));
        let is_wanted =
            |kind: &&Kind| kind.name == name && group.is_none_or(|own| own == kind.group);
        let mut kinds = lock(&self.kinds);
        if !kinds.iter().any(|kind| is_wanted(&kind)) {
            *kinds = [self.discover("/api")?, self.discover("/apis")?].concat();
        }
        kinds.iter().find(is_wanted).cloned().with_context(|| format!("{wanted} is not served"))
    }

    fn discover(&self, root: &str) -> anyhow::Result<Vec<Kind>> {
        let groups = parse(self.send("GET", root, DISCOVERY, &Value::Null)?)?;
        let mut kinds = Vec::new();
        for group in items(&groups["items"]) {
            let name = text(&group["metadata"]["name"]);
            for version in items(&group["versions"]) {
                kinds.extend(items(&version["resources"]).map(|resource| Kind {
                    name: text(&resource["responseKind"]["kind"]).to_owned(),
                    group: name.to_owned(),
                    prefix:
                        format!("{root}/{name}/{}", text(&version["version"])).replace("//", "/"),
                    plural: text(&resource["resource"]).to_owned(),
                }));
            }
        }
        Ok(kinds)
    }
}

fn parse(response: Response) -> anyhow::Result<Value> {
    Ok(serde_json::from_str(&response.ok()?)?)
}

/// An object's kind with its group, its namespace and its name.
fn identify(object: &Value) -> anyhow::Result<(String, &str, &str)> {
    let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    let kind = object["kind"].as_str().context("the object has no kind")?;
    let metadata = &object["metadata"];
    Ok((format!("{kind}.{group}"), text(&metadata["namespace"]), text(&metadata["name"])))
}
