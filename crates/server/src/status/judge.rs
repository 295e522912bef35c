//! From what was read of one tenant to its state and reasons.

use jiff::Timestamp;
use tenantry_backup::applications::{Application, Concern};
use tenantry_check::NamespaceRules;
use tenantry_findings::Severity;
use tenantry_paths::{Cause, Outcome, Standing, State as Policy};

use super::reason::{Part, Reason, State};
use super::tenant::Tenant;

impl Tenant {
    /// Adds to `reasons` what follows from the other fields, and sets `state`.
    pub(super) fn judged(mut self) -> Self {
        let namespace = &self.tenant;
        let paths = self.paths.iter().filter_map(of_path);
        let applications = self.applications.iter().flat_map(|application| {
            application.concerns.iter().map(|concern| of_concern(namespace, application, concern))
        });
        let own: Vec<_> =
            paths.chain(applications).chain(self.alerts.iter().flat_map(of_rules)).collect();
        self.reasons.extend(own);
        self.reasons.sort_by_key(|reason| (reason.state, reason.part));
        self.state = self.reasons.first().map_or(State::Ok, |worst| worst.state);
        self
    }
}

fn of_path(path: &Standing) -> Option<Reason> {
    let (service, part) = (&path.service, Part::Paths);
    let describe = format!("`kubectl describe sharedservice {service}`");
    let reason = match (path.policy, path.probe) {
        (Some(Policy::Blocked), _) => {
            let by = if path.blocked_by.is_empty() {
                String::new()
            } else {
                format!(" ({})", path.blocked_by.join(", "))
            };
            let advice = match path.reason {
                Some(Cause::Opening) => "Have an administrator check that `--enable paths` runs: it opens this path within seconds.".to_owned(),
                Some(Cause::NoAllowRule) => format!("Have an administrator set `open: true` on the SharedService {service}, or apply the policy that `tenantry check --cluster` prints."),
                _ => "Have an administrator run `tenantry check --cluster`, which names the policy in the way.".to_owned(),
            };
            part.failing(
                "CutOff",
                format!("Network policy cuts it off from {service}{by}."),
                advice,
            )
        }
        (_, Some(Outcome::Failed)) => {
            let at = path.probe_fault.map_or(String::new(), |fault| format!(" at {fault}"));
            part.failing(
                "ProbeFailed",
                format!("A pod's attempt to reach {service} failed{at}."),
                format!("Have an administrator read the probes in {describe}."),
            )
        }
        (None, _) => part.unknown(
            "PathUnknown",
            format!("It is not known whether it needs and reaches {service}."),
            format!("Have an administrator run `tenantry status`, and read {describe}."),
        ),
        // A pod that got through settles what the policies leave open.
        (_, Some(Outcome::Partial | Outcome::Passed))
        | (Some(Policy::Open | Policy::Opened), None) => return None,
        (Some(Policy::Depends), _) => part.unknown(
            "PathUnsure",
            format!("The cluster's objects do not settle whether it reaches {service}."),
            "Have an administrator run `tenantry check --cluster`, which says what it depends on.",
        ),
        (_, Some(Outcome::Untested)) => part.unknown(
            "PathUntested",
            format!("Policy lets it reach {service}, but no pod is known to have got through."),
            format!("Wait for the next probe. If it lasts, have an administrator read {describe}."),
        ),
    };
    Some(reason.with_detail(path.detail.clone()))
}

fn of_concern(namespace: &str, application: &Application, concern: &Concern) -> Reason {
    let (name, part) = (&application.application, Part::Applications);
    let describe = |kind: &str, name: &str| {
        format!("`kubectl -n {namespace} describe {kind}.backups.cozystack.io {name}`")
    };
    let (target, class) =
        (word(name, "KIND/NAME"), word(application.class.as_deref().unwrap_or_default(), "CLASS"));
    let now = format!("`tenantry backup now {target} -n {namespace} --class {class} --wait`");
    match concern {
        Concern::NoPlan => part.failing(
            "NoPlan",
            format!("{name} has no backup Plan."),
            "Give it a Plan or a BackupPolicy. If it needs no backups, annotate it with tenantry.io/no-backup=true.",
        ),
        Concern::Suspended { plan } => part.failing(
            "PlanSuspended",
            format!("The Plan {plan} of {name} is suspended."),
            format!("Run `tenantry backup resume -n {namespace} {plan}`."),
        ),
        Concern::BrokenPlan { plan, reason } => part.failing(
            "PlanBroken",
            format!("The Plan {plan} of {name} cannot give a Backup ({reason})."),
            format!("Correct or delete the Plan; see {}.", describe("plans", plan)),
        ),
        Concern::LastJobFailed { plan } => part.failing(
            "BackupFailed",
            format!("The last job of the Plan {plan} of {name} failed."),
            format!("Read why in `kubectl -n {namespace} get backupjobs -o wide`."),
        ),
        Concern::Overdue { since } => part.failing(
            "BackupOverdue",
            format!("{name} has been due a Backup since {}.", moment(*since)),
            format!("Run {now}, which takes one or says why it cannot."),
        ),
        Concern::BadBackup { backup, reason } => part.failing(
            "BackupBad",
            format!("The newest Backup of {name}, {backup}, is not good ({reason})."),
            format!("Read {}, and take another with {now}.", describe("backups", backup)),
        ),
        Concern::DrillFailed { backup } => part.failing(
            "DrillFailed",
            format!("The Backup {backup} of {name} failed its restore drill."),
            format!("Read {}. Then take another, and drill it.", describe("backups", backup)),
        ),
        Concern::AwaitsBackup => part.unknown(
            "AwaitsBackup",
            format!("{name} has a new Plan, and no recent Backup yet."),
            format!("Wait for its first run, or run {now}."),
        ),
        Concern::NoClass => part.unknown(
            "NoClass",
            format!("{name} has Backups, but no BackupClass names its kind, so it may exist and get no more."),
            "Have an administrator add its kind to a BackupClass, or delete its Backups if it is gone.",
        ),
        Concern::UnknownKind => part.unknown(
            "UnknownKind",
            format!("{name} has no backup Plan, and it is not known whether its kind holds data."),
            "Give it a Plan. If it needs no backups, annotate it with tenantry.io/no-backup=true.",
        ),
        Concern::Unverified { backup, reason } => part.unknown(
            "BackupUnverified",
            format!("The data of the Backup {backup} of {name} was not verified ({reason})."),
            format!("Have an administrator run `tenantry backup verify -n {namespace} {backup}`, which says what is in the way, or drill it."),
        ),
    }
}

fn of_rules(rules: &NamespaceRules) -> Vec<Reason> {
    let errors = rules.findings.iter().filter(|fault| fault.severity == Severity::Error);
    let broken = errors.map(|fault| {
        Part::Alerts.failing(
            "BrokenRule",
            format!("{}: {}", fault.object, fault.message),
            format!(
                "Correct the rule; `tenantry explain {}` says how.",
                word(&fault.check, "CHECK")
            ),
        )
    });
    let not_checked = (rules.rules_not_checked > 0).then(|| {
        Part::Alerts.unknown(
            "RulesNotChecked",
            format!("{} of its alert rules could not be checked.", rules.rules_not_checked),
            "Run `tenantry check` on their files, which says why.",
        )
    });
    broken.chain(not_checked).collect()
}

/// A tenant's text, if a shell would take it as one plain word: advice gets pasted into terminals.
fn word<'a>(text: &'a str, placeholder: &'a str) -> &'a str {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-./".contains(c));
    if is_plain { text } else { placeholder }
}

/// For people.
pub(super) fn moment(time: Timestamp) -> String {
    time.strftime("%F %R UTC").to_string()
}
