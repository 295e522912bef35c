//! Every part at once, while one thing after another breaks. `cargo xtask soak` goes on for longer.

use anyhow::Result;
use tenantry_testbed::storm::{Fault, Storm};

use crate::bed;

#[test]
fn after_every_fault_all_is_as_a_fresh_start_makes_it() -> Result<()> {
    let mut storm = Storm::start(bed::binary(), 1)?;
    for fault in
        [storm.shuffled(&Fault::OF_LEADER), storm.shuffled(&Fault::OF_DEPENDENCIES)].concat()
    {
        storm.inject(fault)?;
    }
    let summary = storm.end()?;
    assert!(summary.objects > 30 && summary.pods_in_both_ledgers > 10, "{summary:?}");
    Ok(())
}
