//! `tenantry backup now`: a BackupJob for each application, and a verdict on each.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::json;
use tenantry_controller::kinds::NAMESPACES;
use tenantry_controller::{Key, Object, names};
use tenantry_net::with_causes;

use super::{Client, Error, Row, Scope, State, Wait, state_of, unique};
use crate::api::job::ACCEPT_STATE;
use crate::api::kinds::{APPLICATION_GROUP, BACKUP_JOBS, BACKUPS, CLASSES};
use crate::api::reader::{application_kind, discover};
use crate::api::writes::create;
use crate::api::{Record, Reference, class};

pub struct Snapshot<'a> {
    pub scope: &'a Scope,
    pub class: &'a str,
    /// Each as `KIND/NAME` or `KIND.GROUP/NAME`. With none, all that the class has a strategy for.
    pub applications: &'a [String],
    /// Also if its last restore did not succeed.
    pub accepts_current_state: bool,
}

/// What a snapshot of everything leaves out.
#[derive(Debug, Default, Serialize)]
pub struct PassedOver {
    /// In which nothing is backed up.
    pub namespaces: Vec<String>,
    /// As `namespace Kind/name`: those of Cozystack's kinds, and of other classes', for which the
    /// class has no strategy.
    pub applications: Vec<String>,
    /// What could not be listed, and so may be missing from both.
    pub unknown: Vec<String>,
}

type Target = (String, Reference);

impl Client {
    /// What could not even be asked for is a failed row, so that nothing drops out unseen.
    pub async fn now(
        &self,
        snapshot: &Snapshot<'_>,
        wait: Option<Wait<'_>>,
    ) -> Result<Vec<Row>, Error> {
        let (targets, mut rows) = self.targets(snapshot).await?;
        let batch = unique();
        for (namespace, application) in targets {
            let stem = format!("{}-{}", application.kind.to_lowercase(), application.name);
            let key = Key::new(namespace, format!("{}-{batch}", names::fit(&stem, 44)));
            let spec = json!({"applicationRef": application, "backupClassName": snapshot.class});
            let annotations = snapshot.accepts_current_state.then(|| json!({ACCEPT_STATE: "true"}));
            let body = json!({"metadata": {"annotations": annotations}, "spec": spec});
            let mut row = Row::new(&key, &application);
            if let Err(error) =
                self.writer.send(&create(&BACKUP_JOBS, &key, &body, "asked for")).await
            {
                row.name.clear();
                row.set(State::Failed, "NotCreated", error.to_string());
            }
            rows.push(row);
        }
        rows.sort_by(|a, b| (&a.namespace, &a.application).cmp(&(&b.namespace, &b.application)));

        let read = async |row: &mut Row| {
            if row.follow(self.writer.get(&BACKUP_JOBS, &row.key()).await?.as_ref()) {
                let backup = self
                    .writer
                    .get(&BACKUPS, &row.key())
                    .await?
                    .and_then(|backup| Record::of(&backup).ok());
                let (suspicion, awaits_data) = (
                    backup.as_ref().and_then(Record::suspicion),
                    backup.as_ref().is_some_and(Record::awaits_data),
                );
                if let Some(why) = suspicion {
                    row.set(State::Failed, &why.reason, &*why.message);
                    return Ok(());
                }
                match backup.as_ref().filter(|backup| backup.is_ready()).map(Record::verification) {
                    Some(Some(found)) => {
                        let state =
                            if awaits_data { State::Pending } else { state_of(found.holds()) };
                        row.set(state, &found.reason, &*found.message);
                    }
                    Some(None) => row.set(
                        State::Unverified,
                        "NotChecked",
                        "its controller does not verify backups",
                    ),
                    None => row.set(
                        State::Failed,
                        "BackupNotReady",
                        "the job succeeded, but left no Ready Backup",
                    ),
                }
            }
            Ok(())
        };
        if let Some(wait) = wait {
            wait.until_settled(&mut rows, read).await;
        }
        Ok(rows)
    }

    /// For a snapshot that names no application, and gave these rows.
    pub async fn passed_over(&self, scope: &Scope, rows: &[Row]) -> PassedOver {
        let mut passed = PassedOver::default();
        let mut listed = async |kind, scope| {
            self.objects(kind, scope)
                .await
                .map_err(|error| passed.unknown.push(with_causes(&error)))
                .unwrap_or_default()
        };
        let client = self.writer.client();
        let mut kinds = vec![discover(client, APPLICATION_GROUP).await];
        for entry in listed(&CLASSES, &Scope::All).await.iter().flat_map(class::entries) {
            kinds.push(
                application_kind(client, entry.application.group(), &entry.application.kind)
                    .await
                    .map(Vec::from_iter),
            );
        }
        let asked: BTreeSet<_> =
            rows.iter().map(|row| format!("{} {}", row.namespace, row.application)).collect();
        let (mut applications, mut seen) = (BTreeSet::new(), Vec::new());
        for &kind in kinds.iter().flatten().flatten() {
            if !seen.contains(&kind) {
                seen.push(kind);
                let name = |found: Object| {
                    format!("{} {}/{}", found.metadata.namespace, kind.kind, found.metadata.name)
                };
                applications.extend(listed(kind, scope).await.into_iter().map(name));
            }
        }
        let namespaces =
            if matches!(scope, Scope::All) { listed(&NAMESPACES, scope).await } else { Vec::new() };
        let namespaces = namespaces.iter().map(|namespace| namespace.metadata.name.to_string());
        passed.namespaces =
            namespaces.filter(|name| rows.iter().all(|row| row.namespace != *name)).collect();
        passed.applications = applications.difference(&asked).cloned().collect();
        passed
            .unknown
            .extend(kinds.into_iter().filter_map(|served| Some(served.err()?.to_string())));
        passed
    }

    async fn targets(
        &self,
        snapshot: &Snapshot<'_>,
    ) -> Result<(BTreeSet<Target>, Vec<Row>), Error> {
        let Snapshot { scope, class, applications, .. } = *snapshot;
        let key = Key::parse(class).filter(|key| key.scope().is_none());
        let key =
            key.ok_or_else(|| Error::Usage(format!("--class: {class:?} is no legal name")))?;
        let class = match self.writer.get(&CLASSES, &key).await {
            Ok(Some(found)) => found,
            Ok(None) => return Err(self.no_such_class(class).await),
            // A tenant may name a class that it is not allowed to read.
            Err(error) if error.code == Some(403) && !applications.is_empty() => Object::default(),
            Err(error) => return Err(error.into()),
        };
        match scope {
            _ if applications.is_empty() => self.everything(scope, &class).await,
            Scope::All => {
                Err(Error::Usage("applications cannot be named with --all-namespaces".to_owned()))
            }
            Scope::Named(namespaces) => {
                let named = applications
                    .iter()
                    .map(|text| reference(text, &class))
                    .collect::<Result<Vec<_>, _>>()?;
                let pairs = namespaces.iter().flat_map(|namespace| {
                    named.iter().map(|application| (namespace.clone(), application.clone()))
                });
                Ok((pairs.collect(), Vec::new()))
            }
        }
    }

    async fn no_such_class(&self, class: &str) -> Error {
        let advice = match self.objects(&CLASSES, &Scope::All).await {
            Ok(all) if all.is_empty() => "the cluster has none".to_owned(),
            Ok(all) => {
                let names: Vec<_> = all.iter().map(|class| &*class.metadata.name).collect();
                format!("--class may be {}", names.join(", "))
            }
            Err(error) => with_causes(&error),
        };
        Error::Usage(format!("there is no BackupClass {class:?}; {advice}"))
    }

    async fn everything(
        &self,
        scope: &Scope,
        class: &Object,
    ) -> Result<(BTreeSet<Target>, Vec<Row>), Error> {
        let (mut targets, mut failed) = (BTreeSet::new(), Vec::new());
        let mut fail = |namespace: &str, kind: &str, reason, message| {
            let mut row = Row::new(
                &Key::new(namespace, ""),
                &Reference { api_group: None, kind: kind.to_owned(), name: "*".to_owned() },
            );
            row.set(State::Failed, reason, message);
            failed.push(row);
        };
        let scopes = match scope {
            Scope::All => vec![("*", Scope::All)],
            Scope::Named(all) => {
                all.iter().map(|name| (name.as_str(), Scope::Named(vec![name.clone()]))).collect()
            }
        };
        let mut kinds = Vec::new();
        for entry in class::entries(class) {
            let (group, kind) = (entry.application.group(), &entry.application.kind);
            let served = application_kind(self.writer.client(), group, kind).await?;
            kinds.extend(served.map(|served| (group.to_owned(), served)));
        }
        for (namespace, scope) in scopes {
            let mut has_any = false;
            for (group, kind) in &kinds {
                let listed = self.objects(kind, &scope).await;
                has_any |= !listed.as_ref().is_ok_and(Vec::is_empty);
                let found = listed.unwrap_or_else(|error| {
                    fail(namespace, &kind.kind, "NotListed", with_causes(&error));
                    Vec::new()
                });
                targets.extend(found.into_iter().map(|object| {
                    let (api_group, name) = (Some(group.clone()), object.metadata.name.to_string());
                    (
                        object.metadata.namespace.to_string(),
                        Reference { api_group, kind: kind.kind.clone(), name },
                    )
                }));
            }
            if !has_any {
                // A misspelt namespace must not pass for one that is safe.
                fail(
                    namespace,
                    "*",
                    "NoApplications",
                    "it has no application that the class has a strategy for".to_owned(),
                );
            }
        }
        Ok((targets, failed))
    }
}

/// The class supplies the group, and the kind's spelling.
fn reference(text: &str, class: &Object) -> Result<Reference, Error> {
    let parts =
        text.split_once('/').filter(|(kind, name)| !kind.is_empty() && names::is_object_name(name));
    let (kind, name) = parts.ok_or_else(|| {
        Error::Usage(format!("{text:?}: expected KIND/NAME, such as Postgres/shop"))
    })?;
    let (kind, group) =
        kind.split_once('.').map_or((kind, None), |(kind, group)| (kind, Some(group)));
    let kinds: Vec<_> = class::entries(class).into_iter().map(|entry| entry.application).collect();
    let known = kinds.iter().find(|known| {
        known.kind.eq_ignore_ascii_case(kind) && group.is_none_or(|group| group == known.group())
    });
    if known.is_none() && !kinds.is_empty() {
        let kinds: Vec<_> =
            kinds.iter().map(|kind| format!("{}.{}", kind.kind, kind.group())).collect();
        return Err(Error::Usage(format!(
            "{text:?}: the class backs up only {}",
            kinds.join(", ")
        )));
    }
    let (group, kind) = known.map_or((group, kind), |known| (Some(known.group()), &known.kind));
    Ok(Reference {
        api_group: group.map(str::to_owned),
        kind: kind.to_owned(),
        name: name.to_owned(),
    }
    .with_group())
}
