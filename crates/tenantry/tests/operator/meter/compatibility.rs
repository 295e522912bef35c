//! Where Kubernetes or Cozystack has the last word.

use anyhow::Result;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use tenantry_controller::Quantity;
use tenantry_testbed::objects::{self, merged};

use super::{Crds, MONITORS, WORKLOADS};
use crate::bed;

#[test]
fn our_crds_have_the_shapes_of_cozystacks() -> Result<()> {
    let Some(reference) = tenantry_testbed::reference() else { return Ok(()) };
    for name in [MONITORS, WORKLOADS] {
        bed::assert_same_shape(&reference, name)?;
    }
    Ok(())
}

#[test]
fn quantities_are_read_and_printed_as_the_api_server_does() -> Result<()> {
    let mut runner = TestRunner::deterministic();
    let texts = (
        0..100_000u32,
        0..1000u32,
        0..4usize,
        proptest::sample::select(&[
            "", "n", "u", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "e3", "e-2", "E6",
        ]),
    )
        // The trailing zeros make the server print the amount anew, where it might keep the text.
        .prop_map(|(whole, part, scale, suffix)| {
            let whole = whole >> (scale * 4) << (scale * 4);
            format!("{whole}.{}000000{suffix}", if scale == 0 { part } else { 0 })
        });
    let mut next = || texts.new_tree(&mut runner).map(|tree| tree.current()).expect("a value");
    let texts: Vec<String> = std::iter::repeat_with(&mut next).take(1000).collect();

    let volume = |(n, text)| json!({"name": format!("v{n}"), "emptyDir": {"sizeLimit": text}});
    let volumes: Vec<Value> = texts.iter().enumerate().map(volume).collect();
    let pod = objects::pending_pod("quantities/a", "none", &json!({}));
    let stored = Crds::Ours
        .tenant("quantities")?
        .create(&merged(pod, &json!({"spec": {"volumes": volumes}})))?;
    for (n, text) in texts.iter().enumerate() {
        let printed = text.parse::<Quantity>()?.to_string();
        assert_eq!(stored["spec"]["volumes"][n]["emptyDir"]["sizeLimit"], printed, "{text}");
    }
    Ok(())
}
