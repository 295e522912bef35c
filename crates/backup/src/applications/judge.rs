//! From one application's Plans and Backups to a verdict.
//!
//! Tenants read the result, so it has reasons and never a condition's message.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::Serialize;
use tenantry_controller::Object;

use crate::api::fields::Fields;
use crate::api::plan::{BACKED_UP, Deadline, ERROR, is_suspended};
use crate::api::record::{DRILL_SECONDS, RESTORABLE};
use crate::api::{PlanSpec, Reason, Record, Reference, class};

/// Of one application, only the newest Backups are listed.
const MAX_LISTED: usize = 100;

#[derive(Clone, Debug, Serialize)]
pub struct Application {
    /// As `Kind/name`.
    pub application: String,
    pub api_group: String,
    pub protection: Protection,
    pub plans: Vec<String>,
    pub newest_good_backup: Option<Timestamp>,
    /// By when there must be a newer one.
    pub backup_due: Option<Timestamp>,
    pub last_drill: Option<Drill>,
    /// The newest first.
    pub backups: Vec<Taken>,
    #[serde(skip)]
    pub concerns: Vec<Concern>,
    /// That of its first Plan.
    #[serde(skip)]
    pub class: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Protection {
    Protected,
    Unprotected,
    Unknown,
    /// Its owner has opted out, or it is of a kind that holds no data.
    Exempt,
    /// Only its Backups are left.
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Drill {
    pub backup: String,
    pub at: Timestamp,
    pub restored: bool,
    pub seconds: Option<u64>,
}

/// What is kept of a Backup.
#[derive(Clone, Debug, Serialize)]
pub struct Taken {
    pub name: String,
    pub taken_at: Timestamp,
    /// `None` while it is being taken.
    pub good: Option<bool>,
    pub verified: Option<bool>,
    /// Why it is not good, or could not be verified.
    pub reason: Option<String>,
    #[serde(skip)]
    drill: Option<Drill>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Concern {
    NoPlan,
    Suspended {
        plan: String,
    },
    BrokenPlan {
        plan: String,
        reason: String,
    },
    LastJobFailed {
        plan: String,
    },
    Overdue {
        since: Timestamp,
    },
    BadBackup {
        backup: String,
        reason: String,
    },
    DrillFailed {
        backup: String,
    },
    /// Its Plan is new, and has had no time to give a Backup.
    AwaitsBackup,
    /// It has Backups and no Plan, and whether it still exists is not known.
    NoClass,
    /// It has no Plan, and may hold data.
    UnknownKind,
    Unverified {
        backup: String,
        reason: String,
    },
}

impl Application {
    /// Whether nobody has found its newest good Backup's data, by verifying or by restoring it.
    pub fn is_unverified(&self) -> bool {
        let newest = self.backups.iter().find(|backup| backup.good == Some(true));
        newest.is_some_and(|backup| {
            backup.verified.is_none() && !backup.drill.as_ref().is_some_and(|drill| drill.restored)
        })
    }
}

impl Concern {
    pub fn is_certain(&self) -> bool {
        !matches!(
            self,
            Self::AwaitsBackup | Self::NoClass | Self::UnknownKind | Self::Unverified { .. }
        )
    }
}

impl Taken {
    pub(super) fn of(stored: &Object, backup: &Record) -> Self {
        let is_final = backup.is_ready() || backup.status.phase.as_deref() == Some("Failed");
        let unverified = backup.verification().filter(|found| found.holds() != Some(true));
        let drill = backup.status.conditions.get(RESTORABLE).and_then(|drill| {
            Some(Drill {
                backup: backup.name.to_string(),
                at: drill.last_transition_time,
                restored: drill.holds()?,
                seconds: stored.metadata.annotation(DRILL_SECONDS).and_then(|it| it.parse().ok()),
            })
        });
        Self {
            name: backup.name.to_string(),
            taken_at: backup.spec.taken_at,
            good: is_final.then(|| backup.is_good()),
            verified: backup.is_verified(),
            reason: backup.suspicion().or(unverified).map(|why| why.reason.clone()),
            drill,
        }
    }
}

/// What is kept of a Plan.
pub(super) struct Plan {
    name: String,
    class: String,
    is_suspended: bool,
    deadline: Option<Deadline>,
    error: Option<String>,
    has_failed: bool,
}

impl Plan {
    pub(super) fn of(plan: &Object, spec: PlanSpec) -> Self {
        let error = plan.true_condition(ERROR).and_then(|error| error.text("/reason"));
        Self {
            name: plan.metadata.name.to_string(),
            class: spec.backup_class_name,
            is_suspended: is_suspended(plan),
            deadline: Deadline::of(plan),
            error: error.map(str::to_owned),
            has_failed: plan.condition(BACKED_UP).is_some_and(|last| last["status"] == "False"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Presence {
    /// Only a Plan or a Backup names it.
    #[default]
    NotSeen,
    /// The same, and no class names its kind.
    NotLookedFor,
    NeedsBackups,
    Exempt,
    /// One of Cozystack's that this release does not know.
    OfUnknownKind,
}

#[derive(Default)]
pub(super) struct Found {
    pub presence: Presence,
    pub plans: Vec<Plan>,
    pub backups: Vec<Taken>,
}

/// What could be listed.
#[derive(Clone, Copy)]
pub(super) struct Sight<'a> {
    pub classes: Option<&'a [Object]>,
    pub has_plans: bool,
    pub has_backups: bool,
    /// The application's own kind.
    pub has_kind: bool,
}

impl Found {
    pub(super) fn judge(mut self, of: &Reference, sight: Sight<'_>, now: Timestamp) -> Application {
        self.backups.sort_by_key(|backup| Reverse(backup.taken_at));
        let newest = self.newest_good().map(|backup| backup.taken_at);
        let deadlines = self.plans.iter().filter_map(|plan| plan.deadline.as_ref());
        let due = deadlines.filter_map(|deadline| deadline.due(newest)).min();
        let due = due.filter(|_| sight.has_backups);

        let mut concerns = self.concerns_of_plans(of, sight);
        let needs_none = self.plans.is_empty() && self.presence != Presence::NeedsBackups;
        if sight.has_backups && !needs_none {
            concerns.extend(self.concerns_of_backups(due, now));
        }
        let is_all_seen = sight.has_plans && sight.has_backups && sight.has_kind;
        let protection = match self.presence {
            _ if concerns.iter().any(Concern::is_certain) => Protection::Unprotected,
            _ if !concerns.is_empty() || !is_all_seen => Protection::Unknown,
            Presence::NotSeen if needs_none => Protection::Deleted,
            _ if needs_none => Protection::Exempt,
            _ => Protection::Protected,
        };
        let last_drill = self.last_drill().map(|(_, drill)| drill.clone());
        self.backups.truncate(MAX_LISTED);
        Application {
            application: of.to_string(),
            api_group: of.group().to_owned(),
            protection,
            class: self.plans.first().map(|plan| plan.class.clone()),
            plans: self.plans.into_iter().map(|plan| plan.name).collect(),
            newest_good_backup: newest,
            backup_due: due,
            last_drill,
            backups: self.backups,
            concerns,
        }
    }

    fn newest_good(&self) -> Option<&Taken> {
        self.backups.iter().find(|backup| backup.good == Some(true))
    }

    fn last_drill(&self) -> Option<(&Taken, &Drill)> {
        let drills =
            self.backups.iter().filter_map(|backup| Some((backup, backup.drill.as_ref()?)));
        drills.max_by_key(|(backup, drill)| (drill.at, backup.taken_at))
    }

    fn concerns_of_plans(&self, of: &Reference, sight: Sight<'_>) -> Vec<Concern> {
        if self.plans.is_empty() {
            let concern = match self.presence {
                Presence::NeedsBackups => Some(Concern::NoPlan),
                Presence::NotLookedFor => Some(Concern::NoClass),
                Presence::OfUnknownKind => Some(Concern::UnknownKind),
                Presence::NotSeen | Presence::Exempt => None,
            };
            return Vec::from_iter(concern.filter(|_| sight.has_plans));
        }
        let are_all_suspended = self.plans.iter().all(|plan| plan.is_suspended);
        let concern = |plan: &Plan| {
            let name = plan.name.clone();
            if plan.is_suspended {
                return are_all_suspended.then_some(Concern::Suspended { plan: name });
            }
            let is_named = |class: &&Object| *class.metadata.name == *plan.class;
            let fault = match sight.classes.map(|classes| classes.iter().find(is_named)) {
                _ if plan.deadline.is_none() => Some(Reason::InvalidSchedule),
                Some(None) => Some(Reason::BackupClassNotFound),
                Some(Some(class)) if class::entry_in(class, of).is_none() => {
                    Some(Reason::NoStrategy)
                }
                _ if sight.has_kind && self.presence == Presence::NotSeen => {
                    Some(Reason::ApplicationNotFound)
                }
                _ => None,
            };
            match fault.map(|fault| fault.name().to_owned()).or_else(|| plan.error.clone()) {
                Some(reason) => Some(Concern::BrokenPlan { plan: name, reason }),
                None => plan.has_failed.then_some(Concern::LastJobFailed { plan: name }),
            }
        };
        self.plans.iter().filter_map(concern).collect()
    }

    fn concerns_of_backups(&self, due: Option<Timestamp>, now: Timestamp) -> Vec<Concern> {
        let mut concerns = Vec::new();
        let newest = self.newest_good();
        let is_recent = |deadline: &Deadline| {
            newest.is_some_and(|backup| deadline.is_recent(backup.taken_at, now))
        };
        if let Some(since) = due.filter(|due| *due < now) {
            concerns.push(Concern::Overdue { since });
        } else if !self.plans.iter().filter_map(|plan| plan.deadline.as_ref()).all(is_recent) {
            concerns.push(Concern::AwaitsBackup);
        }
        // A Backup that someone has accepted after its drill is good again.
        let failed_drill = self
            .last_drill()
            .filter(|(backup, drill)| !drill.restored && backup.good == Some(false))
            .map(|(backup, _)| &backup.name);
        concerns.extend(failed_drill.map(|name| Concern::DrillFailed { backup: name.clone() }));

        let Some(last) = self.backups.iter().find(|backup| backup.good.is_some()) else {
            return concerns;
        };
        let backup = last.name.clone();
        concerns.extend(match (last.good, last.reason.clone()) {
            _ if failed_drill == Some(&backup) => None,
            (Some(true), _) if last.drill.as_ref().is_some_and(|drill| drill.restored) => None,
            (Some(true), reason) => reason.map(|reason| Concern::Unverified { backup, reason }),
            (_, reason) => {
                Some(Concern::BadBackup { backup, reason: reason.unwrap_or("Failed".to_owned()) })
            }
        });
        concerns
    }
}
