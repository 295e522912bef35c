//! `tenantry backup hold`, `release`, `accept`, `suspend` and `resume`: each sets one annotation.

use jiff::Timestamp;
use serde_json::json;

use super::{Client, Error, Row, Scope, State};
use crate::api::Reference;
use crate::api::fields::Fields;
use crate::api::kinds::{BACKUPS, PLANS};
use crate::api::plan::SUSPEND;
use crate::api::record::{ACCEPTED, HOLD};
use crate::api::writes::patch_latest;

#[derive(Clone, Copy)]
pub enum Mark {
    Hold { until: Option<Timestamp> },
    Release,
    Accept,
    Suspend,
    Resume,
}

impl Client {
    /// Changes nothing unless every name is found.
    pub async fn mark(
        &self,
        scope: &Scope,
        names: &[String],
        mark: Mark,
    ) -> Result<Vec<Row>, Error> {
        let yes = || Some("true".to_owned());
        let (kind, annotation, value, done) = match mark {
            Mark::Hold { until: Some(time) } if time <= Timestamp::now() => {
                return Err(Error::Usage(format!("--until: {time} is in the past")));
            }
            Mark::Hold { until } => {
                (&BACKUPS, HOLD, until.map(|time| time.to_string()).or_else(yes), "Held")
            }
            Mark::Release => (&BACKUPS, HOLD, None, "Released"),
            Mark::Accept => (&BACKUPS, ACCEPTED, yes(), "Accepted"),
            Mark::Suspend => (&PLANS, SUSPEND, yes(), "Suspended"),
            Mark::Resume => (&PLANS, SUSPEND, None, "Resumed"),
        };
        let mut objects = self.objects(kind, scope).await?;
        objects.retain(|object| names.iter().any(|name| **name == *object.metadata.name));
        if let Some(absent) =
            names.iter().find(|name| objects.iter().all(|object| *object.metadata.name != ***name))
        {
            return Err(Error::Usage(format!("there is no {} {absent:?}", kind.kind)));
        }
        let mut rows = Vec::new();
        for object in objects {
            let change = json!({"metadata": {"annotations": {annotation: value}}});
            self.writer.send(&patch_latest(kind, object.metadata.key(), change, done)).await?;
            let application: Reference =
                serde_json::from_value(object.at("/spec/applicationRef").clone())
                    .unwrap_or_default();
            let mut row = Row::new(&object.metadata.key(), &application);
            row.set(State::Changed, done, "");
            rows.push(row);
        }
        Ok(rows)
    }
}
