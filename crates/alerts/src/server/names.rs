//! What the names of metrics and labels, and their values, say by convention.

/// A word that starts like one of these names something that may never have happened.
const EVENT_STEMS: &str = "5xx 4xx abort conflict corrupt crash dead denied discard drop err evict \
    exceed exception expired fail fatal fault invalid kill lost miss oom overflow panic pending reason \
    refus reject restart retri retry stuck terminated throttl timeout unavailable unhealthy \
    unschedulable violat waiting warn";
const UNITS: &str = "total count seconds second milliseconds ms microseconds nanoseconds bytes ratio percent celsius";
/// Labels that say what a series is about. One value that is missing is not a rare state.
const IDENTITY_LABELS: &str = "job instance namespace cluster env environment service app application \
    container pod node deployment statefulset daemonset task component le quantile";
/// Labels that name one of the things that an exporter reports on.
const THING_LABELS: &str = "queue topic consumergroup device interface mountpoint mount disk volume \
    persistentvolumeclaim database datname db table index bucket pool host hostname region zone site";
/// Labels whose values come and go with what happens.
const STATE_LABELS: &str = "state status phase result outcome condition reason mode level severity type \
    kind code role health";
/// Usual states, some of which are a letter or two apart.
const STATES: &str = "paused passed parsed started starved starting stopping stopped skipped shipped \
    staged stalled stale state failed filed filled killed drained draining dropped locked loaded \
    loading leading reading ready sending pending waiting writing warning warming resumed resolved \
    reserved received removed restored restarted deleted delayed denied expired exported";
/// Each holds the words that exporters use for one outcome.
const SYNONYMS: [&str; 2] =
    ["err error errored errors fail failed failure failures", "ok succeeded success successful"];
/// Healthy series often leave these empty, and an empty label is not stored.
const FAILURE_LABELS: &str = "reason error err error_type error_code cause message exception";

fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}

pub(crate) fn words(name: &str) -> impl Iterator<Item = &str> + Clone {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Whether a metric's series may appear only once something has gone wrong.
pub(crate) fn is_of_rare_events(metric: &str) -> bool {
    words(&metric.to_lowercase())
        .any(|word| EVENT_STEMS.split_ascii_whitespace().any(|stem| word.starts_with(stem)))
}

/// Whether a metric is named as a counter is: `x_total`, or `x_errors`.
pub(crate) fn counts_events(metric: &str) -> bool {
    words(metric).last().is_some_and(|last| {
        is_listed("total count sum bucket", last)
            || (last.ends_with('s') && is_of_rare_events(last))
    })
}

pub(crate) fn is_identity_label(label: &str) -> bool {
    is_listed(IDENTITY_LABELS, label)
}

pub(crate) fn is_state_label(label: &str) -> bool {
    words(label).any(|word| is_listed(STATE_LABELS, word)) || is_failure_label(label)
}

/// Whether a label names a thing: by convention, or as `chamber` does in `kiln_chamber_heat`.
pub(crate) fn is_thing_label(metric: &str, label: &str) -> bool {
    let mut subject: Vec<_> = words(metric).filter(|word| !is_listed(UNITS, word)).collect();
    subject.pop();
    is_listed(THING_LABELS, label) || (subject.contains(&label) && !is_state_label(label))
}

pub(crate) fn is_synonym(one: &str, other: &str) -> bool {
    SYNONYMS.iter().any(|list| is_listed(list, one) && is_listed(list, other))
}

/// The unit that a metric's help text gives.
pub(crate) fn unit_in_help(help: &str) -> Option<&'static str> {
    const NAMED: &str = "nanoseconds microseconds milliseconds seconds minutes hours days bytes kilobytes megabytes gigabytes percent";
    let help = help.to_lowercase();
    let all: Vec<_> = words(&help).filter(|word| !matches!(*word, "to" | "and" | "the")).collect();
    let has = |pair: [&str; 2]| all.windows(2).any(|words| words == pair);
    let named =
        NAMED.split(' ').find(|unit| has(["in", unit]) || help.contains(&format!("({unit})")));
    named.or(match all.first() {
        _ if has(["0", "100"]) => Some("percent"),
        _ if has(["0", "1"]) => Some("ratio"),
        Some(&("ratio" | "fraction" | "share")) => Some("ratio"),
        _ => None,
    })
}

pub(crate) fn is_failure_label(label: &str) -> bool {
    is_listed(FAILURE_LABELS, label)
}

/// Whether two names differ only by case, punctuation or a slip of the keyboard. `load1` and
/// `load5`, `rx` and `tx`, and `active` and `inactive` are different things.
pub(crate) fn is_misspelling(one: &str, other: &str) -> bool {
    if one == other || one.len().abs_diff(other.len()) > 2 {
        return false;
    }
    let letters = |name| words(name).flat_map(str::chars).map(|c| c.to_ascii_lowercase());
    if letters(one).eq(letters(other)) {
        return letters(one).next().is_some();
    }
    let mut differing = words(one).zip(words(other)).filter(|(a, b)| a != b);
    let (Some((a, b)), None) = (differing.next(), differing.next()) else { return false };
    let digits = |word: &str| word.chars().filter(char::is_ascii_digit).collect::<String>();
    let (shorter, distance) = (a.len().min(b.len()), strsim::damerau_levenshtein(a, b));
    words(one).count() == words(other).count()
        && digits(a) == digits(b)
        && ((distance == 1 && shorter >= 4 && a.get(..1) == b.get(..1))
            || (distance == 2 && shorter >= 7 && a.get(..3) == b.get(..3)))
}

/// Whether two metrics' names differ only by a unit, `_total`, an exporter's prefix, the order of
/// their words, a plural, or their word for a failure.
pub(crate) fn is_renaming(wanted: &str, existing: &str) -> bool {
    let stem = |name| {
        let is_failure = |word: &str| is_listed("error errors failed failure failures", word);
        let mut kept: Vec<_> = words(name)
            .filter(|word| !is_listed(UNITS, word))
            .map(|word| if is_failure(word) { "error" } else { word.trim_end_matches('s') })
            .collect();
        kept.sort_unstable();
        kept
    };
    let has_prefix = existing
        .strip_suffix(wanted)
        .is_some_and(|prefix| prefix.ends_with('_') && words(prefix).count() == 1);
    wanted != existing
        && ((has_prefix && words(wanted).count() > 1)
            || (words(wanted).next() == words(existing).next() && stem(wanted) == stem(existing)))
}

pub(crate) fn is_in_another_unit(one: &str, other: &str) -> bool {
    let units = |name| {
        words(name).filter(|word| is_listed(UNITS, word) && !matches!(*word, "total" | "count"))
    };
    !units(one).eq(units(other))
}

/// Whether two metrics have more in common than an exporter's prefix and a unit.
pub(crate) fn names_the_same_thing(one: &str, other: &str) -> bool {
    let own = |name| words(name).skip(1).filter(|word| !is_listed(UNITS, word));
    is_renaming(one, other)
        || is_misspelling(one, other)
        || own(one).any(|a| own(other).any(|b| a == b || is_synonym(a, b)))
}

/// Whether a name has at least half the words of the wanted one, not counting units.
pub(crate) fn shares_subject(wanted: &str, name: &str) -> bool {
    let own = words(wanted).filter(|word| !is_listed(UNITS, word));
    2 * own.clone().filter(|word| words(name).any(|other| other == *word)).count() >= own.count()
}

/// The names that share at least half their words with this one, the most alike first.
pub(crate) fn similar<'n>(wanted: &str, names: impl IntoIterator<Item = &'n str>) -> Vec<&'n str> {
    let own: Vec<_> = words(wanted).collect();
    let percent = |name: &str| {
        200 * words(name).filter(|word| own.contains(word)).count()
            / (own.len() + words(name).count()).max(1)
    };
    let mut alike: Vec<_> =
        names.into_iter().filter(|name| *name != wanted && percent(name) >= 50).collect();
    alike.sort_by_cached_key(|name| {
        (std::cmp::Reverse(percent(name)), strsim::levenshtein(wanted, name))
    });
    alike
}

/// The existing value that `wanted` is another spelling of.
pub(crate) fn respelt<'v>(label: &str, wanted: &str, values: &[&'v str]) -> Option<&'v str> {
    let number = wanted.parse::<f64>().ok();
    let is_another_state = |value: &str| {
        is_listed(STATES, wanted) && is_listed(STATES, value) && !wanted.eq_ignore_ascii_case(value)
    };
    let is_same = |value: &&str| match number {
        Some(number) => value.parse::<f64>().is_ok_and(|other| other.total_cmp(&number).is_eq()),
        None => is_misspelling(wanted, value) && !is_another_state(value),
    };
    // As `mail/relay` for `relay`, or `host:9100` for `host`.
    let holds = |whole: &str, part: &str| {
        let is_break = |c: char| !c.is_alphanumeric();
        whole.strip_suffix(part).is_some_and(|rest| rest.ends_with(is_break))
            || whole.strip_prefix(part).is_some_and(|rest| rest.starts_with(is_break))
    };
    let is_qualified = |value: &&str| {
        matches!(label, "job" | "instance") && (holds(value, wanted) || holds(wanted, value))
    };
    values.iter().copied().find(is_same).or_else(|| values.iter().copied().find(is_qualified))
}

/// Whether a value is written in a style that none of the label's values has: `failed` among
/// `Running` and `Pending`, or `5xx` among `200` and `404`.
pub(crate) fn is_in_another_style(wanted: &str, values: &[&str]) -> bool {
    let style = |value: &str| match value.as_bytes() {
        [b'1'..=b'5', b'x', b'x'] => Some("status class"),
        [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9'] => Some("status code"),
        bytes if !bytes.iter().all(u8::is_ascii_alphabetic) => None,
        [b'A'..=b'Z', ..] => Some("capitalised"),
        _ => Some("lower case"),
    };
    let Some((own, usual)) = style(wanted).zip(values.first().and_then(|value| style(value)))
    else {
        return false;
    };
    let is_status = |style: &str| style.starts_with("status");
    own != usual
        && is_status(own) == is_status(usual)
        && (is_status(own) || values.len() > 1)
        && values.iter().all(|value| style(value) == Some(usual))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_read_from_the_help_text() {
        for (help, unit) in [
            ("Time to answer, in milliseconds.", Some("milliseconds")),
            ("Heap size (bytes)", Some("bytes")),
            ("How full it is, between 0 and 1.", Some("ratio")),
            ("Share of the tank that is full, 0-100.", Some("percent")),
            ("Jobs in the queue for 5 minutes.", None),
        ] {
            assert_eq!(unit_in_help(help), unit, "{help}");
        }
    }

    #[test]
    fn a_slip_is_told_from_a_different_thing() {
        for (one, other) in [
            ("temperture_c", "temperature_c"),
            ("Active", "active"),
            ("queue_lenght", "queue_length"),
            ("node_memfree", "node_mem_free"),
        ] {
            assert!(is_misspelling(one, other), "{one}");
        }
        for (one, other) in [
            ("node_load1", "node_load5"),
            ("net_rx_bytes", "net_tx_bytes"),
            ("active", "inactive"),
            ("x:rate5m", "x:rate1h"),
            ("pool_min", "pool_max"),
            ("NotReady", "Ready"),
            ("web-1", "web-2"),
            ("", "/"),
        ] {
            assert!(!is_misspelling(one, other), "{one}");
        }
        assert!(is_renaming("node_cpu", "node_cpu_seconds_total"));
        assert!(is_renaming("shop_failed_orders_total", "shop_orders_errors_total"));
        assert!(is_renaming("shop_orders_failed_total", "shop_order_failures_total"));
        assert!(!is_renaming("http_errors_total", "http_total"));
    }
}
