//! Limits refused logins, so that the admin is never locked out. Grafana blocks a user after five wrong passwords in five minutes,
//! whichever GrafanaTokens they came from.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::api::RefusedLogin;
use crate::decide::after;

/// Twice Grafana's window.
const WAIT: Duration = Duration::from_mins(10);
/// Leaves room for the login that last worked, and for a person's typing mistakes.
const MAX_REFUSED: usize = 2;

/// A login, told from others without anything derived from its password.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Attempt {
    pub user: String,
    pub secret_version: String,
}

#[derive(Clone, Default)]
pub(super) struct LoginHistory {
    refused: Vec<RefusedLogin>,
    /// For each user, the Secret that last worked.
    accepted: HashMap<String, String>,
}

impl LoginHistory {
    /// The same Secret waits. A corrected one is tried at once, unless too many have failed.
    pub(super) fn allow(&self, attempt: &Attempt, now: Timestamp) -> bool {
        let recent = || {
            self.refused
                .iter()
                .filter(|refusal| refusal.user == attempt.user && is_recent(refusal, now))
        };
        let last_worked = self.accepted.get(&attempt.user) == Some(&attempt.secret_version);
        recent().all(|refusal| refusal.secret_version != attempt.secret_version)
            && (last_worked || recent().count() < MAX_REFUSED)
    }

    pub(super) fn note_refused(&mut self, refusal: &RefusedLogin, now: Timestamp) {
        self.refused.retain(|earlier| earlier != refusal && is_recent(earlier, now));
        self.refused.push(refusal.clone());
    }

    pub(super) fn note_accepted(&mut self, attempt: Attempt) {
        self.accepted.insert(attempt.user, attempt.secret_version);
    }
}

fn is_recent(refusal: &RefusedLogin, now: Timestamp) -> bool {
    now < after(refusal.at.0, WAIT)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    fn attempt(user: &str, version: &str) -> Attempt {
        Attempt { user: user.into(), secret_version: version.into() }
    }

    fn refuse(logins: &mut LoginHistory, attempt: Attempt, now: Timestamp) {
        let Attempt { user, secret_version } = attempt;
        logins.note_refused(&RefusedLogin { at: Time(now), user, secret_version }, now);
    }

    #[test]
    fn a_refused_secret_waits_and_holds_up_no_other() {
        let (mut logins, now) = (LoginHistory::default(), Timestamp::UNIX_EPOCH);
        refuse(&mut logins, attempt("admin", "1"), now);
        assert!(!logins.allow(&attempt("admin", "1"), after(now, Duration::from_mins(9))));
        assert!(logins.allow(&attempt("admin", "1"), after(now, WAIT)));
        assert!(logins.allow(&attempt("admin", "2"), now));

        logins.note_accepted(attempt("admin", "good"));
        refuse(&mut logins, attempt("admin", "2"), now);
        assert!(!logins.allow(&attempt("admin", "3"), now));
        assert!(logins.allow(&attempt("admin", "good"), now));
        assert!(logins.allow(&attempt("other", "1"), now));
    }

    #[test]
    fn any_number_of_wrong_secrets_stay_below_grafana_s_limit() {
        let (mut logins, mut tries) = (LoginHistory::default(), Vec::new());
        logins.note_accepted(attempt("admin", "49"));
        for second in 0..3600 {
            let now = Timestamp::from_second(second).unwrap();
            let attempt = attempt("admin", &(second % 50).to_string());
            if logins.allow(&attempt, now) {
                refuse(&mut logins, attempt, now);
                tries.push(second);
            }
        }
        assert!(tries.len() > 6, "it must keep trying");
        assert!(tries.windows(4).all(|four| four[3] - four[0] > 300), "{tries:?}");
    }
}
