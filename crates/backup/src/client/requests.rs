//! `tenantry backup verify` and `drill`: ask the operator about Backups, and read its answers.

use tenantry_controller::Key;

use super::{Client, Error, Listed, Row, Scope, State, Wait, state_of, unique};
use crate::api::Reference;
use crate::api::kinds::BACKUPS;
use crate::api::request::{DRILL, Request, VERIFY};
use crate::api::writes::patch_latest;

impl Client {
    /// Has the operator read these Backups' objects; with no names, each application's newest.
    pub async fn verify(
        &self,
        scope: &Scope,
        names: &[String],
        wait: Wait<'_>,
    ) -> Result<Vec<Row>, Error> {
        self.ask(VERIFY, State::Verified, self.choose(scope, names).await?, Some(wait)).await
    }

    /// Has the operator restore them into throwaway databases.
    pub async fn drill(
        &self,
        scope: &Scope,
        names: &[String],
        wait: Option<Wait<'_>>,
    ) -> Result<Vec<Row>, Error> {
        self.ask(DRILL, State::Restorable, self.choose(scope, names).await?, wait).await
    }

    /// The Backups of these names; with none, each application's newest.
    pub(super) async fn choose(
        &self,
        scope: &Scope,
        names: &[String],
    ) -> Result<Vec<Listed>, Error> {
        let mut chosen = self.list(scope).await?;
        if let Some(absent) =
            names.iter().find(|name| chosen.iter().all(|backup| backup.name != **name))
        {
            return Err(Error::Usage(format!("there is no Backup {absent:?}")));
        }
        if names.is_empty() {
            chosen.dedup_by_key(|backup| (backup.namespace.clone(), backup.application.clone()));
        } else {
            chosen.retain(|backup| names.contains(&backup.name));
        }
        if chosen.is_empty() {
            return Err(Error::Usage("there is no Backup to verify or drill".to_owned()));
        }
        Ok(chosen)
    }

    async fn ask(
        &self,
        request: Request,
        passed: State,
        chosen: Vec<Listed>,
        wait: Option<Wait<'_>>,
    ) -> Result<Vec<Row>, Error> {
        let (token, mut rows) = (unique(), Vec::new());
        for backup in chosen {
            let key = Key::new(backup.namespace, backup.name);
            rows.push(Row {
                application: backup.application,
                message: "waiting for the operator's answer".to_owned(),
                ..Row::new(&key, &Reference::default())
            });
            self.writer
                .send(&patch_latest(&BACKUPS, key, request.ask(&token), "asked for"))
                .await?;
        }
        let read = async |row: &mut Row| {
            let Some(backup) = self.writer.get(&BACKUPS, &row.key()).await? else {
                row.set(State::Failed, "Deleted", "the Backup was deleted");
                return Ok(());
            };
            // A request that was made after ours has been worked on after ours, too.
            if let Some((verdict, reason, message)) = request.answer_in(&backup) {
                row.set(
                    if verdict == Some(true) { passed } else { state_of(verdict) },
                    reason,
                    message,
                );
            }
            Ok(())
        };
        if let Some(wait) = wait {
            wait.until_settled(&mut rows, read).await;
        }
        Ok(rows)
    }
}
