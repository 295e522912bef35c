//! Many Plans due at once, and retention over many Backups. docs/performance.md has the method.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::{Value, json};
use tenantry_testbed::json::{name_of, text};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{ControlPlane, Operator, SeaweedFs, kubelet, wait};

use crate::measure::{Targets, mebibytes};
use crate::progress::step;

const VERSION: &str = "backups.cozystack.io/v1alpha1";
const BACKUP: &str = "Backup.backups.cozystack.io";
const TENANTS: usize = 200;
const PLANS: usize = 1000;
const CONCURRENCY: usize = 20;

/// The pod is never run: the benchmark writes its object and completes its Job.
const CLASS: &str = r#"
apiVersion: strategy.backups.cozystack.io/v1alpha1
kind: Job
metadata: {name: script}
spec: {template: {spec: {containers: [{name: dump, image: dump, args: ["{{ .Storage.Key }}"]}]}}}
---
apiVersion: backups.cozystack.io/v1alpha1
kind: BackupClass
metadata: {name: script}
spec:
  strategies:
  - application: {apiGroup: core, kind: ConfigMap}
    strategyRef: {apiGroup: strategy.backups.cozystack.io, kind: Job, name: script}
    parameters: {tenantry.io/keep-last: "2"}
"#;

struct Fleet<'a> {
    tenantry: &'a Path,
    plane: ControlPlane,
    store: SeaweedFs,
}

pub(super) fn run(tenantry: &Path, targets: &mut Targets) -> anyhow::Result<()> {
    let fleet = step("start a cluster and a store", || Fleet::start(tenantry))?;
    let few = step("expire 70 of 72 Backups", || fleet.retention("few", 72))?;
    let many = step("expire 718 of 720 Backups", || fleet.retention("many", 720))?;
    println!("the operator's processor time: {few:.2?} for 72 Backups, {many:.2?} for 720");
    targets.at_most("retention over ten times the Backups", many.div_duration_f64(few), 12.0);
    let memory = step("run 1,000 Plans that are due at once", || fleet.midnight())?;
    targets.at_most("peak memory in MiB, with 1,000 Plans due at once", mebibytes(memory), 128.0);
    Ok(())
}

fn application(name: &str) -> Value {
    json!({"apiGroup": "core", "kind": "ConfigMap", "name": name})
}

impl<'a> Fleet<'a> {
    fn start(tenantry: &'a Path) -> anyhow::Result<Self> {
        let (plane, store) = (ControlPlane::start()?, SeaweedFs::start()?);
        store.create_bucket("backups")?;
        store.upload("backups/first", 1)?;
        plane.api.apply_yaml(&Operator::crds(tenantry)?)?;
        plane.api.apply_yaml(CLASS)?;
        let source = json!({"stringData": {
            "accessKey": SeaweedFs::ACCESS_KEY, "secretKey": SeaweedFs::SECRET_KEY,
            "bucketName": "backups", "endpoint": store.s3_url,
        }});
        plane.api.create(&merged(objects::new("v1", "Secret", "default/bucket"), &source))?;
        Ok(Self { tenantry, plane, store })
    }

    fn operator(&self) -> anyhow::Result<Operator> {
        let flags = [
            "--enable=backup",
            "--backup-credentials=default/bucket",
            "--gateway-url=http://gateway.invalid",
        ];
        Operator::start(self.tenantry, &self.plane.kubeconfig, &flags)
    }

    /// The processor time from when the rule is turned on.
    fn retention(&self, namespace: &str, count: u32) -> anyhow::Result<Duration> {
        let api = &self.plane.api;
        let set_rule = |keep: u32| {
            api.apply_yaml(&CLASS.replace(r#"keep-last: "2""#, &format!(r#"keep-last: "{keep}""#)))
        };
        set_rule(count)?;
        api.create(&objects::namespace(namespace, &json!({})))?;
        for hour in 0..count {
            let object = format!("backups/{namespace}/db/{hour}");
            self.store.write(&object, b"dump")?;
            let fields = json!({
                "spec": {
                    "applicationRef": application("db"),
                    "strategyRef": {"apiGroup": "strategy.backups.cozystack.io", "kind": "Job", "name": "script"},
                    "takenAt": format!("{:.0}", jiff::Timestamp::now() - Duration::from_hours(hour.into())),
                },
                "status": {"phase": "Ready", "artifact": {"uri": format!("s3://{object}")}},
            });
            api.create(&merged(
                objects::new(VERSION, "Backup", &format!("{namespace}/hour-{hour}")),
                &fields,
            ))?;
        }
        let operator = self.operator()?;
        let until = |what: &str, holds: &dyn Fn(&[Value]) -> bool| {
            wait::for_ok_within(Duration::from_mins(5), || {
                ensure!(holds(&api.list(BACKUP, namespace)?), "not yet: {what}");
                Ok(())
            })
        };
        until("all are catalogued", &|all| {
            all.iter().all(|backup| backup["metadata"]["annotations"].is_object())
        })?;
        let before = operator.process.processor_time()?;
        set_rule(2)?;
        until("two are left", &|all| all.len() == 2)?;
        Ok(operator.process.processor_time()?.saturating_sub(before))
    }

    /// The operator's peak memory.
    fn midnight(&self) -> anyhow::Result<u64> {
        let api = &self.plane.api;
        // A new Plan runs a slot of the last five minutes.
        let cron = jiff::Timestamp::now().strftime("%M %H * * *").to_string();
        for number in 0..PLANS {
            let (namespace, name) =
                (format!("tenant-{}", number % TENANTS), format!("db-{number}"));
            if number < TENANTS {
                api.create(&objects::namespace(&namespace, &json!({})))?;
            }
            let object = format!("{namespace}/{name}");
            api.create(&objects::new("v1", "ConfigMap", &object))?;
            let spec = json!({"applicationRef": application(&name), "backupClassName": "script", "schedule": {"cron": cron}});
            api.create(&merged(objects::new(VERSION, "Plan", &object), &json!({"spec": spec})))?;
        }
        let (operator, began) = (self.operator()?, Instant::now());
        let (mut done, mut most) = (BTreeSet::new(), 0);
        wait::for_ok_within(Duration::from_mins(15), || {
            let jobs = api.list("Job.batch", "")?;
            let running: Vec<_> = jobs.iter().filter(|job| !done.contains(&name_of(job))).collect();
            most = most.max(running.len());
            for job in running {
                let key = text(&job["spec"]["template"]["spec"]["containers"][0]["args"][0]);
                self.store.write(&format!("backups/{key}"), b"dump")?;
                kubelet::end_job(api, job, true)?;
                done.insert(name_of(job));
            }
            let succeeded =
                operator.metric("tenantry_backup_jobs_total", &[r#"result="succeeded""#])?;
            ensure!(succeeded.to_string() == PLANS.to_string(), "{succeeded} have succeeded");
            Ok(())
        })?;
        ensure!(most <= CONCURRENCY, "{most} Jobs ran at once");
        println!("all succeeded in {:.0?}, at most {most} at once", began.elapsed());
        operator.process.peak_memory()
    }
}
