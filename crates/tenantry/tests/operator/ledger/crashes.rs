//! `kill -9` while pods come and go. The test keeps its own count of each pod's seconds.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tenantry_testbed::{Api, ControlPlane, Postgres};

use super::{Ledger, finish_pod, items, now, second, start_pod, used};

const KILLS: usize = 5;
const PODS_AT_ONCE: usize = 12;
/// How late the operator may learn of a change on a busy machine, in seconds.
const LAG: i64 = 2;

struct Life {
    name: String,
    during: Range<i64>,
    fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Finished,
    FinishedAndDeleted,
    /// Its end is in no timestamp.
    Deleted,
}

#[test]
fn in_a_file() -> Result<()> {
    totals_are_right_apart_from_listed_gaps(&Ledger::file()?, 1)
}

#[test]
fn in_postgres() -> Result<()> {
    let server = Postgres::start()?;
    totals_are_right_apart_from_listed_gaps(&Ledger(server.create_database("usage")?), 2)
}

fn totals_are_right_apart_from_listed_gaps(ledger: &Ledger, seed: u8) -> Result<()> {
    let random = |stream: u8| TestRng::from_seed(RngAlgorithm::ChaCha, &[seed + 16 * stream; 32]);
    let plane = ControlPlane::start()?;
    let mut operator = ledger.operator(&plane, &[])?;
    let is_over = AtomicBool::new(false);
    let (lives, kills) = std::thread::scope(|scope| {
        let churning = scope.spawn(|| churn(&plane.api, random(0), &is_over));
        let mut random = random(1);
        let kills = (0..KILLS).try_for_each(|kill| {
            // So that some pods live their whole life between two gaps.
            if kill % 2 == 0 {
                ledger.until_current()?;
            }
            pause(&mut random, 1500);
            operator.process.kill();
            pause(&mut random, 1500);
            operator.process.restart()
        });
        is_over.store(true, Ordering::SeqCst);
        (churning.join().expect("no panic"), kills)
    });
    let (lives, ()) = (lives?, kills?);

    let statement = ledger.until_current()?;
    let gaps = items(&statement["gaps"])
        .filter(|gap| items(&gap["sources"]).any(|source| source == "pods"));
    let gaps: Vec<_> =
        gaps.map(|gap| Ok(second(&gap["from"])?..second(&gap["to"])?)).collect::<Result<_>>()?;
    let (mut exact, mut short) = (0, 0);
    for Life { name, during, fate } in &lives {
        let (counted, recorded) =
            (during.end - during.start, used(&statement, &format!("pod-{name}"))?);
        // Only the gap in which it vanished can cost a pod any time.
        let last_gap =
            gaps.iter().filter(|gap| gap.start <= during.end + LAG && during.end <= gap.end);
        let unseen: i64 =
            last_gap.map(|gap| (during.end - gap.start.max(during.start)).max(0) + LAG).sum();
        let allowed = match fate {
            Fate::Finished => counted..=counted,
            // The news of its end may have been on its way when the operator was killed.
            Fate::FinishedAndDeleted => counted - unseen..=counted + unseen.min(LAG),
            Fate::Deleted => counted - unseen - 1..=counted + LAG,
        };
        assert!(
            allowed.contains(&recorded),
            "{name} {fate:?} {during:?}: {recorded} s, with the gaps {gaps:?}"
        );
        exact += usize::from(counted > 0 && recorded == counted);
        short += usize::from(recorded < counted);
    }
    eprintln!("{} pods: {exact} exact, {short} cut short by {} gaps", lives.len(), gaps.len());
    assert!(exact > 10 && (2..=2 * KILLS).contains(&gaps.len()), "{exact} exact, {gaps:?}");
    Ok(())
}

fn churn(api: &Api, mut random: TestRng, is_over: &AtomicBool) -> Result<Vec<Life>> {
    let (mut running, mut lives) = (Vec::new(), Vec::new());
    while !(is_over.load(Ordering::SeqCst) && running.is_empty()) {
        if !is_over.load(Ordering::SeqCst) && running.len() < PODS_AT_ONCE {
            let name = format!("p{}", lives.len() + running.len());
            let start = start_pod(api, &format!("default/{name}"))?;
            running.push((name, start));
            continue;
        }
        let (name, start) = running.swap_remove(random.next_u32() as usize % running.len());
        let fate = [Fate::Finished, Fate::FinishedAndDeleted, Fate::Deleted]
            [random.next_u32() as usize % 3];
        let (pod, end) = (format!("default/{name}"), now());
        if fate != Fate::Deleted {
            finish_pod(api, &pod, end)?;
        }
        if fate != Fate::Finished {
            api.delete("Pod", &pod)?;
        }
        lives.push(Life { name, during: start..end, fate });
        pause(&mut random, 150);
    }
    Ok(lives)
}

/// Not a wait for anything: it picks the moment.
fn pause(random: &mut TestRng, longest_millis: u64) {
    std::thread::sleep(Duration::from_millis(random.next_u64() % longest_millis));
}
