//! Asking the operator to do something with a Backup, and its answer. Both are annotations, as
//! Cozystack's Backup has no field for them.

use serde_json::{Value, json};
use tenantry_controller::{Object, condition};

use super::reason::Cause;

/// To read the whole object.
pub(crate) const VERIFY: Request =
    Request { asked: "tenantry.io/verify", answered: "tenantry.io/verified" };
/// To restore it into a throwaway database.
pub(crate) const DRILL: Request =
    Request { asked: "tenantry.io/drill", answered: "tenantry.io/drilled" };

#[derive(Clone, Copy)]
pub(crate) struct Request {
    /// A new value asks again.
    asked: &'static str,
    /// The last value that was answered, then the answer's status, reason and message, with spaces.
    answered: &'static str,
}

impl Request {
    /// The value of the last request, answered or not.
    pub(crate) fn last(self, backup: &Object) -> Option<&str> {
        token(backup, self.asked)
    }

    /// The value of a request that has no answer yet.
    pub(crate) fn open(self, backup: &Object) -> Option<&str> {
        self.last(backup).filter(|&request| Some(request) != token(backup, self.answered))
    }

    /// A merge patch of the Backup.
    pub(crate) fn ask(self, token: &str) -> Value {
        json!({"metadata": {"annotations": {self.asked: token}}})
    }

    /// A merge patch of the Backup.
    pub(crate) fn answer(self, token: &str, verdict: Option<bool>, cause: &Cause) -> Value {
        let (verdict, reason) = (condition::status(verdict), cause.reason.name());
        let answer = format!("{token} {verdict} {reason} {}", cause.message);
        json!({"metadata": {"annotations": {self.answered: answer}}})
    }

    /// The verdict, reason and message of the answer to the last request.
    pub(crate) fn answer_in(self, backup: &Object) -> Option<(Option<bool>, &str, &str)> {
        let answer =
            backup.metadata.annotation(self.answered).filter(|_| self.open(backup).is_none())?;
        let [_, verdict, reason, message] = answer.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some((verdict.to_lowercase().parse().ok(), reason, message))
    }
}

fn token<'a>(backup: &'a Object, annotation: &str) -> Option<&'a str> {
    backup.metadata.annotation(annotation)?.split(' ').next()
}
