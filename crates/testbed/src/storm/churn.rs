//! Pods that come, change and go, for as long as it is not stopped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Context;
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::platform::TENANTS;
use crate::{Api, kubelet, objects, wait};

const MAX_PODS: usize = 60;
/// Between two changes. It sets the load, and waits for nothing.
const INTERVAL: Duration = Duration::from_millis(40);

/// For how many seconds each pod held its core, by `namespace/name`. One that still does is absent.
pub(super) type Lifetimes = BTreeMap<String, i64>;

pub(super) struct Churn {
    is_stopped: Arc<AtomicBool>,
    changes: Arc<AtomicUsize>,
    thread: Option<JoinHandle<anyhow::Result<Lifetimes>>>,
}

impl Churn {
    pub(super) fn start(api: Api, seed: u64) -> Self {
        let mut churn = Self { is_stopped: Arc::default(), changes: Arc::default(), thread: None };
        let (is_stopped, changes) = (churn.is_stopped.clone(), churn.changes.clone());
        let mut pods = Pods { api, present: Vec::new(), lifetimes: Lifetimes::new() };
        churn.thread = Some(std::thread::spawn(move || {
            let mut random = Rng::with_seed(seed);
            while !is_stopped.load(Ordering::SeqCst) {
                pods.change(&mut random, changes.load(Ordering::SeqCst))?;
                changes.fetch_add(1, Ordering::SeqCst);
                std::thread::sleep(INTERVAL);
            }
            Ok(pods.lifetimes)
        }));
        churn
    }

    pub(super) fn changes(&self) -> usize {
        self.changes.load(Ordering::SeqCst)
    }

    /// So that something happens while a fault lasts.
    #[track_caller]
    pub(super) fn until_more_changes(&self) -> anyhow::Result<()> {
        let target = self.changes() + 10;
        wait::until("pods have changed", || Ok(self.changes() >= target))
    }

    pub(super) fn stop(&mut self) -> anyhow::Result<Lifetimes> {
        self.is_stopped.store(true, Ordering::SeqCst);
        self.thread.take().context("stopped twice")?.join().expect("the churn does not panic")
    }
}

impl Drop for Churn {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
    }
}

struct Pods {
    api: Api,
    /// Each with the time at which it was scheduled.
    present: Vec<(String, Timestamp)>,
    lifetimes: Lifetimes,
}

impl Pods {
    /// Every request may be repeated, since the API server goes away now and then.
    fn change(&mut self, random: &mut Rng, number: usize) -> anyhow::Result<()> {
        let api = &self.api;
        let slot = random.usize(..MAX_PODS);
        let Some((pod, scheduled)) = self.present.get(slot).cloned() else {
            let tenant = random.choice(TENANTS).context("no tenant")?;
            return self.create(format!("{tenant}/churn-{number}"));
        };
        let age = || Timestamp::now().as_second() - scheduled.as_second();
        match random.u8(..4) {
            0 => {
                let app =
                    json!({"metadata": {"labels": {"app": random.choice(["shop", "other"])}}});
                wait::for_ok(|| api.patch("Pod", &pod, &app))?;
            }
            1 if !self.lifetimes.contains_key(&pod) => {
                let seconds = age();
                wait::for_ok(|| kubelet::finish_pod(api, &pod, scheduled.as_second() + seconds))?;
                self.lifetimes.insert(pod, seconds);
            }
            _ => {
                wait::for_ok(|| {
                    api.find("Pod", &pod)?.map_or(Ok(()), |_| api.delete("Pod", &pod))
                })?;
                self.lifetimes.entry(pod).or_insert_with(age);
                self.present.swap_remove(slot);
            }
        }
        Ok(())
    }

    fn create(&mut self, name: String) -> anyhow::Result<()> {
        let mut pod = objects::ready_pod(&name, "shop", &json!({"cpu": "1"}));
        let mut status = pod["status"].take();
        let created: Value = wait::for_ok(|| {
            self.api.apply(&objects::merged(pod.clone(), &json!({"status": null})))
        })?;
        let scheduled = &created["metadata"]["creationTimestamp"];
        let condition =
            json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": scheduled});
        status["conditions"].as_array_mut().context("no conditions")?.push(condition);
        wait::for_ok(|| self.api.set_status("Pod", &name, &status))?;
        self.present.push((name, scheduled.as_str().context("no time")?.parse()?));
        Ok(())
    }
}
