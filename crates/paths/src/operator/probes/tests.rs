//! The schedule and the survey together, on a clock of the test's own.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tenantry_agent::probe::{Fault, Finding, Step};
use tenantry_controller::{Action, Key};
use tenantry_reach::Settings;

use super::Probes;
use super::job::Start;
use crate::operator::observed::Observed;
use crate::operator::plan::Plan;
use crate::operator::tests::{apply, backups, cluster, status_of, writes};
use crate::samples::{INSIDE, PUBLIC, isolate, spec};
use crate::{Config, Service, Tenant, Unavailable};

const DROPPED: Option<Fault> = Some(Fault::ConnectionTimedOut);

struct Harness {
    observed: Observed,
    probes: Probes,
    config: Config,
    now: Timestamp,
    deletions: usize,
    status: Value,
}

fn probed(urls: &[&str], probe: Value) -> Value {
    let mut spec = spec(urls, true);
    spec["probe"] = probe;
    spec
}

impl Harness {
    fn new(more: &str) -> Self {
        let mut observed = cluster(more);
        apply(&mut observed, &backups(2, &probed(&[INSIDE, PUBLIC], json!({"protocol": "s3"}))));
        let (config, now) =
            (Config::new(Settings::default(), None), "2026-01-01T00:00:00Z".parse().unwrap());
        let mut harness = Self {
            observed,
            probes: Probes::default(),
            config,
            now,
            deletions: 0,
            status: Value::Null,
        };
        harness.settle();
        harness
    }

    /// Surveys, writes the policies, and surveys again.
    fn settle(&mut self) {
        for _ in 0..2 {
            self.observed.has_changed = true;
            let inputs = self.observed.inputs_if_changed().unwrap();
            let plan = Plan::new(inputs, &self.probes.results(), Settings::default());
            self.probes.follow(&plan);
            self.status = status_of(&self.observed, Some(&plan)).unwrap();
            for action in writes(&self.observed, &plan) {
                match action {
                    Action::Create(policy) | Action::Replace(policy) => {
                        apply(&mut self.observed, &policy);
                    }
                    _ => self.deletions += 1,
                }
            }
            self.config.published.send_replace(Some(plan.into()));
        }
    }

    fn after(&mut self, seconds: u64) -> Vec<Start> {
        self.now += Duration::from_secs(seconds);
        while let Ok(request) = self.config.probe_requests.1.try_recv() {
            self.probes.request(&request);
        }
        self.probes.expire(self.now);
        self.probes.start_due(self.now)
    }

    /// Ends the probes that are due. `a` meets these faults, and the others none.
    fn probe_after(&mut self, seconds: u64, faults: &[Option<Fault>]) -> Vec<String> {
        let starts = self.after(seconds);
        for Start { job, endpoints, .. } in &starts {
            let faults =
                if &*job.namespace == "a" { faults } else { &[None; 2][..endpoints.len()] };
            let finding = |&fault: &Option<Fault>| Finding {
                passed: vec![if fault.is_some() { Step::Dns } else { Step::Delete }],
                fault,
            };
            assert!(self.probes.finish(job, Ok(faults.iter().map(finding).collect())));
        }
        self.settle();
        starts.iter().map(|start| start.job.namespace.to_string()).collect()
    }

    fn a(&self) -> Tenant {
        self.config.surveys().tenant("backups", "a").unwrap()
    }

    fn chosen(&self) -> Option<String> {
        self.a().working().next().map(|path| path.endpoint.url.clone())
    }

    fn proven(&self, since: Timestamp) -> Result<(), Unavailable> {
        self.config.surveys().proven("backups", "a", since).map(drop)
    }

    /// The reasons of `Allowed` and `Reached`.
    fn reasons(&self) -> [&str; 2] {
        [0, 1].map(|index| self.status["conditions"][index]["reason"].as_str().unwrap())
    }
}

#[test]
fn a_tenant_moves_down_the_endpoints_and_back_while_policy_allows_them_all() {
    let mut harness = Harness::new("");
    assert_eq!(harness.reasons(), ["AllAllowed", "SomeUntested"]);
    harness.probe_after(0, &[DROPPED, None]);
    assert_eq!(
        (harness.chosen().unwrap().as_str(), harness.reasons()),
        (PUBLIC, ["AllAllowed", "AllPassed"])
    );
    let worst = json!({
        "endpoint": INSIDE, "result": "failed", "passed": ["dns"], "failed": "tcp",
        "reason": "ConnectionTimedOut", "message": "TCP: no answer, so packets are dropped on the way",
        "oldest": "2026-01-01T00:00:00Z", "count": 1, "namespaces": ["a"],
    });
    assert_eq!(harness.status["probes"][0], worst);

    harness.probe_after(30, &[DROPPED, DROPPED]);
    assert_eq!((harness.chosen(), harness.reasons()), (None, ["AllAllowed", "SomeFailed"]));
    assert_eq!(harness.a().best().fault(), DROPPED);
    harness.probe_after(60, &[None, None]);
    assert_eq!(harness.chosen().unwrap(), INSIDE);
}

#[test]
fn the_next_endpoint_is_opened_and_probed_and_outlasts_a_restart() {
    let mut harness = Harness::new(&isolate("a", ""));
    let since = harness.now;
    harness.probe_after(0, &[DROPPED]);
    assert_eq!(harness.chosen().unwrap(), PUBLIC);
    assert_eq!(harness.proven(since), Err(Unavailable::Probing), "no pod has tried that one");
    assert_eq!(harness.probe_after(5, &[DROPPED, None]), ["a"]);
    assert_eq!(harness.proven(since), Ok(()));

    harness.probes = Probes::default();
    harness.settle();
    assert!(
        harness.a().awaits_probe() && harness.a().working().count() == 2 && harness.deletions == 0
    );
    harness.probe_after(0, &[None, None]);
    assert_eq!(harness.a().working().count(), 1, "the fall-back is closed again");
}

#[test]
fn a_failure_is_retried_ever_more_slowly_and_a_success_each_interval() {
    let mut harness = Harness::new("");
    assert_eq!(harness.probe_after(0, &[DROPPED, None]), ["a", "b"]);
    for pause in [30, 60, 120, 240, 480, 960] {
        assert!(harness.after(pause - 1).is_empty());
        assert_eq!(harness.probe_after(1, &[DROPPED, None]), ["a"]);
    }
    assert!(harness.after(3599 - 1890).is_empty());
    assert_eq!(harness.probe_after(1, &[]), ["b"]);
}

#[test]
fn asking_starts_one_probe_however_often_and_no_sooner_than_the_gap() {
    let mut harness = Harness::new("");
    harness.probe_after(0, &[None, None]);
    harness.after(1);
    let since = harness.now;
    for _ in 0..3 {
        assert_eq!(harness.proven(since), Err(Unavailable::Probing));
        assert!(harness.after(1).is_empty());
    }
    assert_eq!(harness.probe_after(1, &[None, None]), ["a"]);
    assert_eq!(harness.proven(since), Ok(()));
    assert!(harness.after(600).is_empty());
}

#[test]
fn few_run_at_once_and_one_that_is_waited_for_does_not_queue() {
    let tenant =
        |n| format!("\n{{kind: Namespace, metadata: {{name: t{n}, labels: {{tenant: x}}}}}}");
    let mut harness = Harness::new(&(0..100).map(tenant).collect::<String>());
    assert_eq!(harness.after(0).len(), 8);
    assert!(harness.after(10).is_empty());
    for n in 50..100 {
        assert!(harness.config.surveys().proven("backups", &format!("t{n}"), harness.now).is_err());
    }
    let starts = harness.after(0);
    assert_eq!((starts.len(), &*starts[0].job.namespace), (24, "t50"));
}

#[test]
fn a_pod_that_never_reports_undoes_a_success_but_not_a_failure() {
    let mut harness = Harness::new("");
    harness.probe_after(0, &[DROPPED, None]);
    let late = harness.after(30).remove(0);
    let since = harness.now;
    harness.after(60);
    harness.settle();
    assert_eq!(
        (harness.chosen().unwrap().as_str(), harness.reasons()[1]),
        (PUBLIC, "SomeUntested")
    );
    assert!(harness.status["probes"][1]["message"].as_str().unwrap().contains("no pod reported"));
    assert_eq!(harness.proven(since), Ok(()), "a backup does not wait for ever");
    assert!(!harness.probes.finish(&late.job, Ok(vec![Finding::default(); 2])));
}

#[test]
fn a_report_counts_only_for_its_own_namespace_and_its_own_endpoints() {
    let mut harness = Harness::new("");
    let starts = harness.after(0);
    assert!(!harness.probes.finish(&Key::new("root", &*starts[0].job.name), Ok(vec![])));
    harness.probes.finish(&starts[0].job, Ok(vec![Finding::default(); 5]));
    harness.probes.finish(&starts[1].job, Ok(vec![Finding::default(); 2]));
    harness.settle();
    assert!(
        harness.status["probes"]
            .as_array()
            .unwrap()
            .iter()
            .all(|group| group["result"] == "untested")
    );

    harness.probe_after(60, &[DROPPED, None]);
    apply(
        &mut harness.observed,
        &backups(3, &probed(&[PUBLIC, INSIDE], json!({"protocol": "s3"}))),
    );
    harness.settle();
    assert!(harness.a().awaits_probe() && harness.chosen().unwrap() == PUBLIC);
}

#[test]
fn a_bad_probe_is_refused_with_its_field() {
    for (url, probe, words) in [
        (INSIDE, json!({"protocol": "s3", "interval": "5s"}), "interval: it must be at least 1m"),
        (INSIDE, json!({"protocol": "s3", "interval": "often"}), "interval: expected a duration"),
        (INSIDE, json!({"protocol": "s3", "secret": "a/b"}), "secret: it is not"),
        ("redis://r.root.svc:6379", json!({"protocol": "http"}), "protocol: spec.endpoints[0]"),
    ] {
        let error = Service::new("backups", serde_json::from_value(probed(&[url], probe)).unwrap());
        assert!(
            error.unwrap_err().to_string().starts_with(&format!("spec.probe.{words}")),
            "{words}"
        );
    }
}
