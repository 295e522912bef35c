//! Each namespace's own alert rules: the part of `tenantry status` about alerts.
//!
//! Their text is checked anew. What a server has shown of them is in the Events of `--enable alerts`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tenantry_controller::connect::Client;
use tenantry_controller::kinds::EVENTS;
use tenantry_controller::{ApiError, EventRecorder, ListError, Need, Object, WatchSpec, list_in};
use tenantry_findings::{Report, Severity};
use tenantry_manifests::Input;

use crate::alerts::{BROKEN_RULE, RuleFinding};
use crate::rules::{PROMETHEUS_RULES, RuleObject, VM_RULES, add_objects, check_input};

/// How late the renewal of an Event may be.
const EVENT_SLACK: Duration = Duration::from_mins(15);

#[derive(Clone, Debug, Default, Serialize)]
pub struct NamespaceRules {
    pub rules_checked: usize,
    pub rules_not_checked: usize,
    /// Errors, then warnings.
    pub findings: Vec<RuleFault>,
}

/// It holds nothing that a server said, whose series are other tenants' too.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RuleFault {
    /// Such as `PrometheusRule shop/queues`.
    pub object: String,
    pub rule: String,
    pub severity: Severity,
    pub check: String,
    pub message: String,
}

/// The rule objects of one namespace, or of all.
pub struct RuleListing {
    objects: BTreeMap<Arc<str>, Vec<RuleObject>>,
    /// By the UID of the object that they are about.
    reported: BTreeMap<String, Vec<String>>,
    /// Why the Events could not be listed.
    pub events_error: Option<ApiError>,
}

impl RuleListing {
    pub async fn take(
        client: &Client,
        namespace: Option<&str>,
        now: Timestamp,
    ) -> Result<Self, ListError> {
        let (mut objects, mut reported) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for kind in [&*PROMETHEUS_RULES, &*VM_RULES] {
            list_in(client, &WatchSpec::all(kind, Need::IfInstalled), namespace, |object| {
                let namespace = object.metadata.namespace.clone();
                objects.entry(namespace).or_default().push(RuleObject::new(kind, object));
            })
            .await?;
        }
        let mut events_error = None;
        if !objects.is_empty() {
            let field_selector = Some(format!("reason={BROKEN_RULE}"));
            let spec = WatchSpec { field_selector, ..WatchSpec::all(&EVENTS, Need::Required) };
            let listed = list_in(client, &spec, namespace, |event| {
                if let Some((uid, message)) = current(&event, now) {
                    reported.entry(uid).or_default().push(message);
                }
            });
            events_error = listed.await.err().map(ApiError::from);
        }
        Ok(Self { objects, reported, events_error })
    }

    /// `None` for a namespace without rules.
    pub fn check(&self, namespace: &str) -> Option<NamespaceRules> {
        let objects: Vec<_> = self.objects.get(namespace)?.iter().collect();
        let (mut input, mut report) = (Input::default(), Report::default());
        add_objects(&objects, &mut input, &mut report);
        check_input(&input, &tenantry_alerts::Settings::default(), None, &mut report);
        let in_text = report.findings.iter().map(|finding| RuleFault {
            object: finding.place.file().to_owned(),
            rule: finding.subject.clone(),
            severity: finding.severity,
            check: finding.check.name.to_owned(),
            message: finding.message.clone(),
        });
        let mut findings: Vec<_> = in_text.filter(|it| it.severity > Severity::Advice).collect();
        for fault in objects.iter().flat_map(|object| self.reported_of(object)) {
            let is_same = |known: &RuleFault| {
                (&known.object, &known.rule, &known.check)
                    == (&fault.object, &fault.rule, &fault.check)
            };
            if !findings.iter().any(is_same) {
                findings.push(fault);
            }
        }
        findings.sort_by_key(|fault| std::cmp::Reverse(fault.severity));
        Some(NamespaceRules {
            rules_checked: report.coverage.checked.get("rules").copied().unwrap_or(0),
            rules_not_checked: report.coverage.skipped.len(),
            findings,
        })
    }

    fn reported_of(&self, object: &RuleObject) -> Vec<RuleFault> {
        let messages = self.reported.get(&*object.subject.uid).into_iter().flatten();
        let faults = messages.filter_map(|message| {
            let (rule, severity, check, summary) = RuleFinding::read_event(message)?;
            object.rules().any(|[_, name, _]| name == rule).then(|| RuleFault {
                object: object.name(),
                rule: rule.to_owned(),
                severity,
                check: check.to_owned(),
                message: format!("{rule}: {summary}"),
            })
        });
        faults.collect()
    }
}

/// The UID of its subject and its message, if the operator still renews it.
fn current(event: &Object, now: Timestamp) -> Option<(String, String)> {
    let renewed: Timestamp = event.decode("lastTimestamp").ok()?;
    let uid = event.fields.get("involvedObject")?["uid"].as_str()?;
    let is_current =
        now.duration_since(renewed).unsigned_abs() < EventRecorder::RENEWAL + EVENT_SLACK;
    is_current.then_some((uid.to_owned(), event.decode("message").ok()?))
}
