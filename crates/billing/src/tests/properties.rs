//! Random histories of a cluster, around the end of a month.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};

use super::*;

on_both!(totals_are_those_of_a_count_by_the_second, periods_add_up_and_repeats_change_nothing);

/// In seconds from the start of March, where February ends.
const HISTORY: Range<i64> = -150..400;
const SOURCES: [Source; 6] =
    [Source::Pods, Source::Pods, Source::Pods, Source::Volumes, Source::Addresses, Source::Buckets];

#[derive(Clone, Debug)]
enum Step {
    Holds(usize, i128),
    Goes(usize),
    /// The rest is what a cluster should not do, or what only an outage brings.
    Doubts(usize, Reading),
    Restates(usize, i64),
    Finishes(usize, i64, bool),
    Restart,
}

fn history(is_orderly: bool) -> impl Strategy<Value = Vec<(i64, Step)>> {
    let slot = || 0..SOURCES.len();
    let amount = prop_oneof![Just(ONE), 1..5 * ONE, 1..9000 * GIB];
    let orderly = prop_oneof![3 => (slot(), amount).prop_map(|(slot, n)| Step::Holds(slot, n)), 1 => slot().prop_map(Step::Goes)];
    let unconfirmed = prop::sample::select(vec![
        Reading::Held(ONE),
        Reading::Unknown,
        Reading::NoAnswer,
        Reading::EarlyZero,
    ]);
    let disorderly = prop_oneof![
        (slot(), unconfirmed).prop_map(|(slot, reading)| Step::Doubts(slot, reading)),
        (0..3usize, -30..30i64).prop_map(|(slot, shift)| Step::Restates(slot, shift)),
        (0..3usize, -30..30i64, any::<bool>())
            .prop_map(|(slot, shift, exact)| Step::Finishes(slot, shift, exact)),
        Just(Step::Restart),
    ];
    let step = if is_orderly { orderly.boxed() } else { prop_oneof![orderly, disorderly].boxed() };
    prop::collection::vec((0..12i64, step), 1..40)
}

/// What each slot held in each second.
type Count = BTreeMap<(usize, i64), i128>;

fn play(steps: &[(i64, Step)]) -> (Vec<(i64, Event)>, Count) {
    let mut now = HISTORY.start + 40;
    let mut events: Vec<_> = lists(&[]).map(|event| (now, event)).into();
    let (mut slots, mut seconds) = (BTreeMap::<usize, ObjectState>::new(), BTreeMap::new());
    for (index, (wait, step)) in steps.iter().enumerate() {
        for (slot, state) in &slots {
            if let Some([(_, Reading::Measured(amount))]) = state.readings.as_deref() {
                seconds.extend((now..now + wait).map(|second| ((*slot, second), *amount)));
            }
        }
        now += wait;
        let (Step::Holds(slot, _)
        | Step::Goes(slot)
        | Step::Doubts(slot, _)
        | Step::Restates(slot, _)
        | Step::Finishes(slot, ..)) = *step
        else {
            events.extend(
                lists(&slots.values().cloned().collect::<Vec<_>>()).map(|event| (now, event)),
            );
            continue;
        };
        events.push((now, Event::Watching(Source::ALL.into())));
        let new = || object(SOURCES[slot], &index.to_string(), now, "seats", Reading::Unknown);
        let state = slots.entry(slot).or_insert_with(new);
        let reads = |reading| Some(vec![("seats".to_owned(), reading)]);
        match *step {
            Step::Holds(_, amount) => state.readings = reads(Reading::Measured(amount)),
            Step::Doubts(_, reading) => state.readings = reads(reading),
            Step::Restates(_, shift) => state.started = Some(MARCH + now + shift),
            Step::Finishes(_, shift, true) => state.end = Some(End::At(MARCH + now + shift)),
            Step::Finishes(_, shift, false) => {
                state.end = Some(End::NotBefore(MARCH + now + shift));
            }
            Step::Goes(_) | Step::Restart => {
                events.extend(slots.remove(&slot).map(|object| (now, Event::Deleted(object.uid))));
                continue;
            }
        }
        events.push((now, Event::Applied(state.clone().into())));
    }
    events.push((now + 1, Event::Watching(Source::ALL.into())));
    (events, seconds)
}

fn check<S: Strategy>(
    store: Store,
    strategy: &S,
    test: impl Fn(S::Value) -> Result<()>,
) -> Result<()> {
    let cases = if store == Store::Sqlite { 48 } else { 6 };
    let config = Config { cases, ..tenantry_testbed::seeded() };
    let test = |value| test(value).map_err(|error| TestCaseError::fail(format!("{error:#}")));
    TestRunner::new(config).run(strategy, test).map_err(|error| anyhow::anyhow!("{error}"))
}

fn recorded(
    store: Store,
    events: impl IntoIterator<Item = (i64, Event)>,
) -> Result<(Ledger, Vec<Entry>)> {
    let mut ledger = Ledger::at(&store.empty()?);
    let entries: Vec<_> = events.into_iter().map(|(at, event)| ledger.entry(at, event)).collect();
    ledger.writer.write(&entries)?;
    Ok((ledger, entries))
}

/// Billionths of a unit-second, held seconds and unknown seconds.
fn totals(ledger: &Ledger, request: Request) -> Result<[i128; 3]> {
    let mut totals = [0; 3];
    for row in ledger.json(request)?["rows"].as_array().unwrap() {
        let exact = row["exact"].as_str().unwrap_or("0");
        let (whole, fraction) = exact.split_once('.').unwrap_or((exact, ""));
        totals[0] += format!("{whole}{fraction:0<9}").parse::<i128>()?;
        totals[1] += i128::from(row["held_seconds"].as_u64().unwrap());
        totals[2] += i128::from(row["unknown_seconds"].as_u64().unwrap());
    }
    Ok(totals)
}

fn totals_are_those_of_a_count_by_the_second(store: Store) -> Result<()> {
    check(store, &(history(true), HISTORY.start..0, 1..HISTORY.end), |(steps, from, to)| {
        let (events, seconds) = play(&steps);
        let counted = seconds
            .iter()
            .filter(|((_, at), _)| (from..to).contains(at))
            .map(|(_, amount)| amount)
            .sum();
        assert_eq!(totals(&recorded(store, events)?.0, request(from..to))?, [counted, 0, 0]);
        Ok(())
    })
}

fn periods_add_up_and_repeats_change_nothing(store: Store) -> Result<()> {
    let cuts = prop::collection::btree_set(-130..150i64, 1..4);
    check(store, &(history(false), cuts), |(steps, cuts)| {
        let events = play(&steps).0;
        let (mut ledger, entries) = recorded(store, events.clone())?;
        // Whole months, for which the database leaves out the cutting.
        let all = request(-28 * DAY..31 * DAY);
        let whole = totals(&ledger, all.clone())?;

        let edges: Vec<_> = [HISTORY.start].into_iter().chain(cuts).chain([HISTORY.end]).collect();
        let mut added = [0; 3];
        for edge in edges.windows(2) {
            let part = totals(&ledger, request(edge[0]..edge[1]))?;
            added = [0, 1, 2].map(|index| added[index] + part[index]);
        }
        assert_eq!(added, whole);
        let by_workload = Request { grouping: Grouping::Workload, ..all };
        assert_eq!(totals(&ledger, by_workload.clone())?, whole);

        let overlaps = "WITH every AS (SELECT object, series, started, ended FROM intervals
                UNION ALL SELECT object, series, started, 9999999999 FROM open_intervals)
            SELECT COUNT(*) FROM every a JOIN every b ON a.object = b.object AND a.started <= b.started
            WHERE b.started < a.ended AND (a.series, a.started) <> (b.series, b.started)";
        assert_eq!(ledger.count(overlaps)?, 0);

        let statement = ledger.json(by_workload.clone())?;
        ledger.writer.write(&entries)?;
        assert_eq!(ledger.json(by_workload.clone())?, statement, "replayed");
        let twice = events.into_iter().flat_map(|event| [event.clone(), event]);
        assert_eq!(recorded(store, twice)?.0.json(by_workload)?, statement, "repeated");
        Ok(())
    })
}
