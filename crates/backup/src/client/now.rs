//! `tenantry backup now`: a BackupJob for each application, and a verdict on each.

use std::collections::BTreeSet;

use serde_json::json;
use tenantry_controller::{Key, Object, names};
use tenantry_net::with_causes;

use super::{Client, Error, Row, Scope, State, Wait, state_of, unique};
use crate::api::kinds::{BACKUP_JOBS, BACKUPS, CLASSES};
use crate::api::reader::discover;
use crate::api::writes::create;
use crate::api::{Record, Reference, class};

pub struct Snapshot<'a> {
    pub scope: &'a Scope,
    pub class: &'a str,
    /// Each as `KIND/NAME` or `KIND.GROUP/NAME`. With none, all that the class has a strategy for.
    pub applications: &'a [String],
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
            let mut row = Row::new(&key, &application);
            if let Err(error) = self
                .writer
                .send(&create(&BACKUP_JOBS, &key, &json!({"spec": spec}), "asked for"))
                .await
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
                match backup.as_ref().filter(|backup| backup.is_ready()).map(Record::verification) {
                    Some(Some(found)) => {
                        row.set(state_of(found.holds()), &found.reason, &*found.message);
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

    async fn targets(
        &self,
        snapshot: &Snapshot<'_>,
    ) -> Result<(BTreeSet<Target>, Vec<Row>), Error> {
        let Snapshot { scope, class, applications } = *snapshot;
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
            let served = discover(self.writer.client(), entry.application.group()).await?;
            kinds.extend(served.into_iter().find(|kind| kind.kind == entry.application.kind));
        }
        for (namespace, scope) in scopes {
            let mut has_any = false;
            for kind in &kinds {
                let listed = self.objects(kind, &scope).await;
                has_any |= !listed.as_ref().is_ok_and(Vec::is_empty);
                let found = listed.unwrap_or_else(|error| {
                    fail(namespace, &kind.kind, "NotListed", with_causes(&error));
                    Vec::new()
                });
                targets.extend(found.into_iter().map(|object| {
                    let (api_group, name) =
                        (Some(kind.group.clone()), object.metadata.name.to_string());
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
