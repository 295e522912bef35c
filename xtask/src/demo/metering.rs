//! Each tenant's usage, and what becomes of it when Prometheus goes away.

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tenantry_testbed::json::text;
use tenantry_testbed::{Api, Operator, SeaweedFs, objects, wait};

use super::platform::{Platform, TENANTS};
use super::print::{heading, print_table};
use crate::progress::step;

/// For each tenant: the pod's CPU and memory, the volume, and the mebibytes in the bucket.
const HOLDINGS: [(&str, &str, &str, usize); 3] =
    [("2", "4Gi", "100Gi", 12), ("500m", "1Gi", "20Gi", 3), ("100m", "256Mi", "5Gi", 0)];

/// Fills the tenants and starts the meter.
pub(super) fn begin(demo: &Platform) -> anyhow::Result<Operator> {
    let api = &demo.plane.api;
    step("give three tenants pods, volumes and buckets, and upload objects", || {
        for (tenant, (cpu, memory, volume, mebibytes)) in TENANTS.into_iter().zip(HOLDINGS) {
            let name = |name: &str| format!("{tenant}/{name}");
            api.create(&objects::monitor(&name("shop"), "shop"))?;
            api.create(&objects::ready_pod(
                &name("shop"),
                "shop",
                &json!({"cpu": cpu, "memory": memory}),
            ))?;
            api.create(&objects::bound_volume(&name("data"), "shop", Some("replicated"), volume))?;
            demo.seaweedfs.create_bucket(tenant)?;
            for n in 0..mebibytes {
                demo.seaweedfs.upload(&name(&format!("photo-{n}")), 1 << 20)?;
            }
            api.create(&objects::bucket_claim(&name("photos"), "shop", tenant))?;
        }
        Ok(())
    })?;
    demo.operator(
        "meter",
        &[
            "--seaweedfs-metrics-endpoint",
            &demo.prometheus.url,
            "--bucket-poll-interval",
            "2s",
            "--ledger",
            &demo.ledger.to_string_lossy(),
        ],
    )
}

pub(super) fn run(demo: &mut Platform) -> anyhow::Result<()> {
    let api = &demo.plane.api;
    heading("Metering");
    step("wait for SeaweedFS, which first measures buckets 70 s after its start", || {
        until_sizes(api, "measured")
    })?;
    println!();
    print_usage(api, "")?;

    step("stop Prometheus", || {
        demo.prometheus.process.kill();
        until_sizes(api, "held")
    })?;
    println!("\nA failed query is not an empty bucket. The sizes are held, and say so:\n");
    print_usage(api, "bucket-")?;
    let event = wait::for_ok(|| {
        api.events(TENANTS[1], "BucketMetricsUnavailable")?.pop().context("no Event")
    })?;
    println!(
        "The tenant is told:\n\n  Warning  {}  {}\n",
        text(&event["reason"]),
        text(&event["message"])
    );

    step("start Prometheus again", || {
        demo.prometheus.process.restart()?;
        until_sizes(api, "measured")
    })
}

fn until_sizes(api: &Api, state: &str) -> anyhow::Result<()> {
    wait::for_ok_within(SeaweedFs::GAUGE_DEADLINE, || {
        for tenant in TENANTS {
            let workload = api.get("Workload", &format!("{tenant}/bucket-photos"))?;
            ensure!(size_note(&workload, "state") == state, "{tenant}'s size is not {state}");
        }
        Ok(())
    })
}

fn print_usage(api: &Api, prefix: &str) -> anyhow::Result<()> {
    let mut rows = Vec::new();
    for tenant in TENANTS {
        for workload in api.list("Workload", tenant)? {
            let name = text(&workload["metadata"]["name"]);
            let resources = workload["status"]["resources"].as_object().into_iter().flatten();
            let amounts: Vec<_> = resources
                .filter(|(key, _)| *key != "s3-physical-storage-bytes")
                .map(|(key, amount)| {
                    format!(
                        "{} {}",
                        text(amount),
                        key.replace(".storageclass.storage.k8s.io/requests.", " ")
                    )
                })
                .collect();
            let state = match ["state", "since", "reason"].map(|field| size_note(&workload, field))
            {
                [state, "", _] => state.to_owned(),
                [state, since, reason] => format!("{state} since {since} ({reason})"),
            };
            if name.starts_with(prefix) {
                rows.push([tenant.to_owned(), name.to_owned(), amounts.join(", "), state]);
            }
        }
    }
    print_table(["TENANT", "WORKLOAD", "HOLDS", "SIZE IS"], &rows);
    Ok(())
}

fn size_note<'a>(workload: &'a Value, field: &str) -> &'a str {
    text(&workload["metadata"]["annotations"][format!("tenantry.io/s3-storage-bytes.{field}")])
}
