//! `--leader-elect`, with the meter as the part that writes.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::{ControlPlane, Operator, Signal, objects, wait};

use crate::bed;

#[test]
fn one_replica_writes_and_a_silent_one_is_replaced() -> Result<()> {
    let mut plane = ControlPlane::start()?;
    let api = &plane.api.clone();
    api.apply_yaml(&Operator::crds(bed::binary())?)?;
    api.create(&objects::monitor("default/db", "db"))?;
    let roles = [Operator::role("meter")?, Operator::role("leader-election")?].join("---\n");
    let account = plane.account_with("replica", &roles)?;
    let replica = |duration| {
        let arguments = [
            "--enable=meter",
            "--leader-elect",
            "--log-level=debug",
            "--leader-elect-duration",
            duration,
        ];
        Operator::start(bed::binary(), &account, &arguments)
    };
    let leads = |replica: &Operator| anyhow::Ok(replica.metric("tenantry_leader", &[])? > 0.0);
    let meters = |name: &str| {
        api.create(&objects::ready_pod(&format!("default/{name}"), "db", &json!({})))?;
        wait::for_ok(|| api.get("Workload", &format!("default/pod-{name}")))
    };

    let mut paused = replica("4s")?;
    meters("first")?;
    // With no rival, an outage longer than the Lease costs nothing.
    plane.restart_api_server()?;
    meters("after-outage")?;
    // One that cannot renew does not claim to lead.
    api.patch("ClusterRole", "tenantry-leader-election", &json!({"rules": []}))?;
    wait::for_value(false, || leads(&paused))?;
    api.apply_yaml(&Operator::role("leader-election")?)?;
    meters("after-refusal")?;

    let mut killed = replica("4s")?;
    assert!(leads(&paused)? && !leads(&killed)?);
    paused.process.signal(Signal::STOP)?;
    // The news of this pod is the first thing that it reads on waking.
    meters("while-paused")?;
    assert!(leads(&killed)?);
    paused.process.signal(Signal::CONT)?;
    assert_eq!(paused.process.until_exit()?.code(), Some(1));
    assert!(!paused.process.log().contains("while-paused"), "it tried to write");

    let mut stopped = replica("100s")?;
    killed.process.kill();
    meters("after-kill")?;

    // No test waits that long, so only a Lease that is handed back lets this one pass.
    let _last = replica("4s")?;
    assert_eq!(stopped.terminate()?.code(), Some(0));
    meters("after-stop")?;
    assert_eq!(api.get("Lease", "default/tenantry")?["spec"]["leaseTransitions"], 3);
    Ok(())
}
