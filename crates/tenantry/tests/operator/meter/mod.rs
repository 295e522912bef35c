//! `--enable meter`. A scenario runs twice: with our CRDs, and with Cozystack's and COSI's own.

/// Makes two tests of each named `fn(&Crds) -> Result<()>`.
macro_rules! with_both_crds {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use crate::meter::Crds;

            #[test]
            fn our_crds() -> anyhow::Result<()> {
                super::$scenario(&Crds::Ours)
            }

            #[test]
            fn real_crds() -> anyhow::Result<()> {
                tenantry_testbed::reference().map_or(Ok(()), |reference| super::$scenario(&Crds::Real(reference)))
            }
        }
    )+};
}

mod bad_input;
mod compatibility;
mod endpoints;
mod lifecycle;
mod sizes;
mod workloads;

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::{Api, BucketGauges, ControlPlane, MetricsStore, Operator, objects, wait};

use crate::bed;

const MONITORS: &str = "workloadmonitors.cozystack.io";
const WORKLOADS: &str = "workloads.cozystack.io";
const BUCKET_CLAIMS: &str = "bucketclaims.objectstorage.k8s.io";
const POLLS: &str = "tenantry_meter_bucket_polls_total";

enum Crds {
    Ours,
    Real(PathBuf),
}

impl Crds {
    fn install(&self, api: &Api, names: &[&str]) -> Result<()> {
        for &name in names {
            api.apply(&match self {
                Self::Real(reference) => bed::real_crd(reference, name)?,
                Self::Ours if name == BUCKET_CLAIMS => {
                    objects::from_yaml(objects::BUCKET_CLAIM_CRD)?.remove(0)
                }
                Self::Ours => bed::own_crd(name)?,
            })?;
        }
        Ok(())
    }

    /// A cluster of the test's own.
    fn cluster(&self) -> Result<ControlPlane> {
        let plane = ControlPlane::start()?;
        self.install(&plane.api, &[MONITORS, WORKLOADS, BUCKET_CLAIMS])?;
        Ok(plane)
    }

    /// One cluster and one operator for all tests that need only a namespace.
    fn shared(&self) -> &'static Shared {
        static SHARED: [OnceLock<Shared>; 2] = [const { OnceLock::new() }; 2];
        let start = || -> Result<Shared> {
            let gateways = [BucketGauges::start()?, BucketGauges::start()?];
            let prometheus =
                MetricsStore::prometheus(&gateways.each_ref().map(BucketGauges::address))?;
            let plane = self.cluster()?;
            let operator = meter(&plane, &["--seaweedfs-metrics-endpoint", &prometheus.url])?;
            Ok(Shared { plane, gateways, _operator: operator, _prometheus: prometheus })
        };
        SHARED[usize::from(matches!(self, Self::Ours))].get_or_init(|| start().expect("a cluster"))
    }

    /// A new tenant in the shared cluster.
    fn tenant(&self, namespace: &str) -> Result<&'static Api> {
        let api = &self.shared().plane.api;
        tenant(api, namespace, &json!({}))?;
        Ok(api)
    }
}

struct Shared {
    plane: ControlPlane,
    gateways: [BucketGauges; 2],
    _operator: Operator,
    _prometheus: MetricsStore,
}

fn meter(plane: &ControlPlane, arguments: &[&str]) -> Result<Operator> {
    meter_with_role(plane, "meter", &Operator::role("meter")?, arguments)
}

fn meter_with_role(
    plane: &ControlPlane,
    account: &str,
    role: &str,
    arguments: &[&str],
) -> Result<Operator> {
    let usual = ["--enable=meter", "--bucket-poll-interval=500ms", "--log-level=debug"];
    Operator::start(
        bed::binary(),
        &plane.account_with(account, role)?,
        &[&usual, arguments].concat(),
    )
}

/// A namespace with the monitor `db`, which selects `app: db`.
fn tenant(api: &Api, namespace: &str, labels: &Value) -> Result<()> {
    api.create(&objects::namespace(namespace, labels))?;
    api.create(&objects::monitor(&format!("{namespace}/db"), "db")).map(drop)
}

fn small_pod(object: &str) -> Value {
    objects::ready_pod(object, "db", &json!({"cpu": "1"}))
}

#[track_caller]
fn until_resources(api: &Api, workload: &str, expected: &Value) -> Result<()> {
    wait::for_value(expected.clone(), || {
        Ok(api.get("Workload", workload)?["status"]["resources"].take())
    })
}

#[track_caller]
fn until_workloads(api: &Api, namespace: &str, expected: &[&str]) -> Result<()> {
    let name =
        |workload: &Value| workload["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    wait::for_value(expected, || {
        Ok(api.list("Workload", namespace)?.iter().map(name).collect::<Vec<_>>())
    })
}

/// Waits until a bucket's size reads like `5Gi held Timeout`, or `- unknown SeriesMissing`.
#[track_caller]
fn until_size(api: &Api, workload: &str, expected: &str) -> Result<()> {
    wait::for_value(expected, || {
        let workload = api.get("Workload", workload)?;
        let size = workload["status"]["resources"]["s3-storage-bytes"].as_str().unwrap_or("-");
        let notes = ["state", "reason"].map(|field| size_note(&workload, field));
        Ok([Some(size)].into_iter().chain(notes).flatten().collect::<Vec<_>>().join(" "))
    })
}

fn size_note<'a>(workload: &'a Value, field: &str) -> Option<&'a str> {
    workload["metadata"]["annotations"][format!("tenantry.io/s3-storage-bytes.{field}")].as_str()
}
