//! The cases in `tests/cases`: those of the text alone, and those that need a real server's data.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;
use serde_json::Value;
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{History, MetricsStore, objects, programs, workspace_root};

use crate::check::{Repository, each};

/// Prometheus 3 has loaded these beside the cases' recording rules.
pub(crate) const LOADED: &str = "groups:
- name: loaded
  rules:
  - {alert: Hot, expr: 'kiln_chamber_temperature_celsius{job=~\"kiln\",chamber=\"north\"}>1300', for: 5m, keep_firing_for: 1h}
  - {alert: Misspelt, expr: kiln_chamber_temperture_celsius > 1300}
  - {alert: Known, expr: kiln_dor_open > 0, annotations: {tenantry_ignore: unknown-metric}}
  - {record: 'volume:fill', expr: 'store_volume_fill_ratio * on (volume) group_left (tier) store_volume_info'}
";

fn folder(kind: &str) -> PathBuf {
    workspace_root().join("crates/tenantry/tests/cases").join(kind)
}

pub(crate) fn live_file(name: &str) -> String {
    fs::read_to_string(folder("live").join(name)).expect("a case's file")
}

fn index(kind: &str) -> Vec<Vec<String>> {
    let table = fs::read_to_string(folder(kind).join("index.tsv")).expect("an index");
    let rows = table.lines().filter(|line| !line.starts_with('#'));
    rows.map(|row| row.split('\t').map(str::to_owned).collect()).collect()
}

/// The series of all cases together.
fn history() -> Result<History> {
    let cases = index("live")
        .into_iter()
        .map(|row| row[0].clone())
        .chain(["sound", "more"].map(Into::into));
    History::new(&cases.map(|case| live_file(&format!("{case}/series.yaml"))).collect::<Vec<_>>())
}

/// One Prometheus 3 with all cases, which the tests share.
pub(crate) fn prometheus() -> Option<&'static MetricsStore> {
    static SHARED: OnceLock<(MetricsStore, History)> = OnceLock::new();
    let [promtool, _] = programs::promtools_or_skip()?;
    let start = || {
        let history = history()?;
        let store = history.prometheus(&promtool, LOADED)?;
        store.until_returns("timestamp(job:ferry_requests:rate5m) > time() - 10")?;
        anyhow::Ok((store, history))
    };
    Some(&SHARED.get_or_init(|| start().expect("Prometheus starts")).0)
}

/// One field of each warning and error about an alert, or about any if it is empty.
pub(crate) fn serious<'r>(report: &'r Value, alert: &str, field: &str) -> Vec<&'r str> {
    let findings = items(&report["findings"]).filter(|finding| finding["severity"] != "advice");
    findings
        .filter(|finding| alert.is_empty() || finding["subject"] == alert)
        .map(|finding| text(&finding[field]))
        .collect()
}

pub(crate) fn report_on(rules: &str, flags: &str) -> Value {
    Repository::of(&[("rules.yaml", rules)]).report(&format!("check rules.yaml {flags}"))
}

#[test]
fn each_text_case_gets_what_its_index_wants() {
    for row in index("text") {
        let [file, alert, want, flags, _] = &row[..] else { panic!("{row:?}") };
        let repository =
            Repository::of(&[(file, &fs::read_to_string(folder("text").join(file)).unwrap())]);
        let flags = if flags == "-" { String::new() } else { format!(" {flags}") };
        for path in [file, "."] {
            let report = repository.report(&format!("check {path}{flags}"));
            let is_met = match want.as_str() {
                "none" => serious(&report, "", "class").is_empty(),
                "no-fix" => {
                    serious(&report, "", "class").is_empty()
                        && items(&report["findings"]).all(|finding| finding["fix"].is_null())
                }
                "listed" => each(&report["coverage"]["skipped"], "file")[0] == **file,
                class => serious(&report, alert, "class").contains(&class),
            };
            assert!(is_met, "{file} in {path} should be {want}: {report:#}");
        }
    }
}

#[test]
fn a_program_that_writes_rules_is_listed_and_no_other() {
    let repository = Repository::of(&[
        ("stack.ts", "new PrometheusRule({rules: [{alert: 'Down', expr: 'up == 0'}]});"),
        ("install.sh", "cat > rules.yml <<E\n- alert: Down\n  expr: up == 0\nE\n"),
        ("parser.py", "record = read()\nexpr = parse(record)\n"),
        ("film.ts", "G\0\0"),
    ]);
    assert_eq!(
        each(&repository.report("check")["coverage"]["skipped"], "file"),
        serde_json::json!(["install.sh", "stack.ts"])
    );
}

#[test]
fn a_rule_file_is_checked_whatever_its_name() {
    let rules = "groups: [{name: g, rules: [{alert: A, expr: count(a) < 0}]}]";
    let repository = Repository::of(&[
        ("alerts", rules),
        ("alerts.txt", rules),
        ("Makefile", "rules:\n\techo '- {alert: A, expr: up == 0}'\n"),
        ("program", "\x7fELF\0"),
    ]);
    let report = repository.report("check");
    assert_eq!(serious(&report, "", "file"), ["alerts", "alerts.txt"]);
    assert_eq!(each(&report["coverage"]["skipped"], "file"), serde_json::json!(["Makefile"]));
}

#[test]
fn a_file_that_is_named_is_read_although_its_folder_passed_it_over() {
    let repository = Repository::of(&[("notes", "a: [")]);
    let skipped =
        |paths| repository.report(&format!("check {paths}"))["coverage"]["skipped"].take();
    assert_eq!(skipped("."), serde_json::json!([]));
    assert_eq!(each(&skipped(". notes"), "file"), serde_json::json!(["notes"]));
}

/// The files whose results are not those of the index, of which there are some on other engines.
fn departures(flags: &str) -> Vec<String> {
    let mut wrong = Vec::new();
    let mut judge = |file: String, alert: &str, class: Option<&str>| {
        let report = report_on(&live_file(&file), flags);
        assert_eq!(report["coverage"]["skipped"], Value::Array(Vec::new()), "{file}");
        assert!(
            !serious(&report, "", "query").contains(&""),
            "{file} has a finding without a query: {report:#}"
        );
        let classes = serious(&report, alert, "class");
        if !class.map_or(classes.is_empty(), |class| classes.contains(&class)) {
            eprintln!("{file}: {:#}", report["findings"]);
            wrong.push(file);
        }
    };
    for row in index("live") {
        judge(format!("{}/broken.yaml", row[0]), &row[1], Some(&row[2]));
        judge(format!("{}/fixed.yaml", row[0]), "", None);
    }
    judge("sound/rules.yaml".to_owned(), "", None);
    wrong
}

/// The alerts of `more/` that do not get what their label expects.
fn further_departures(flags: &str) -> Result<Vec<String>> {
    let rules = live_file("more/rules.yaml");
    let (report, file) = (report_on(&rules, flags), objects::from_yaml(&rules)?.remove(0));
    assert_eq!(report["coverage"]["skipped"], Value::Array(Vec::new()));
    let wrong = items(&file["groups"][0]["rules"]).filter_map(|rule| {
        let (alert, expected) = (text(&rule["alert"]), text(&rule["labels"]["expect"]));
        let found =
            Some(serious(&report, alert, "check").join(" ")).filter(|found| !found.is_empty());
        (found.as_deref().unwrap_or("none") != expected)
            .then(|| format!("{alert}: {}", found.unwrap_or_default()))
    });
    Ok(wrong.collect())
}

#[test]
fn prometheus_3_shows_every_live_fault_and_none_in_the_healthy_rules() -> Result<()> {
    let Some(store) = prometheus() else { return Ok(()) };
    let flags = format!("--prometheus {}", store.url);
    assert_eq!([departures(&flags), further_departures(&flags)?].concat(), [""; 0]);
    Ok(())
}

#[test]
fn prometheus_2_differs_only_in_keeping_a_bound_as_it_was_written() -> Result<()> {
    let Some([_, promtool]) = programs::promtools_or_skip() else { return Ok(()) };
    let history = history()?;
    let store = history.prometheus(&promtool, "")?;
    let flags = format!("--prometheus {}", store.url);
    assert_eq!(
        [departures(&flags), further_departures(&flags)?].concat(),
        ["integer-le-1/broken.yaml", "integer-le-1/fixed.yaml"]
    );
    // The server's version replaces the default.
    let subquery = fs::read_to_string(folder("text").join("one-point-subquery.yaml"))?
        .replace("call_errors", "ticket_errors");
    assert_eq!(serious(&report_on(&subquery, &flags), "", "check"), [""; 0]);
    Ok(())
}

#[test]
fn victoriametrics_also_bridges_a_short_window_and_vmalert_lists_the_rules() -> Result<()> {
    let programs = programs::from_debian_or_skip("victoria-metrics")
        .zip(programs::from_debian_or_skip("vmalert"));
    let Some((victoria_metrics, vmalert)) = programs else { return Ok(()) };
    let history = history()?;
    let store = history.victoria_metrics(&victoria_metrics)?;
    let recorder = store.vmalert(&vmalert, &history.recording_rules())?;
    let flags = format!("--prometheus {} --ruler {}", store.url, recorder.url);
    assert_eq!(
        [departures(&flags), further_departures(&flags)?].concat(),
        [
            "short-window-1/broken.yaml",
            "integer-le-1/broken.yaml",
            "integer-le-1/fixed.yaml",
            "SlowTarget: ",
            "WindowBetweenSamples: ",
            "SlowerThanTheLookBack: ",
            "HourlyTarget: "
        ]
    );

    let (ruler, nowhere) = (store.vmalert(&vmalert, LOADED)?, Repository::of(&[]));
    let report = nowhere.report(&format!("check --prometheus {} --ruler {}", store.url, ruler.url));
    assert_eq!(serious(&report, "", "subject"), ["Misspelt", "volume:fill"]);
    for (url, advice) in
        [(&store.url, "its vmalert with --ruler"), (&ruler.url, "name it with `--ruler`")]
    {
        let run = nowhere.run(&format!("check --prometheus {url}"));
        assert!(
            run.code == Some(2) && (run.stdout + &run.stderr).contains(advice),
            "{}",
            run.stderr
        );
    }
    Ok(())
}

#[test]
fn each_page_of_a_server_check_shows_its_fault_and_the_fix() {
    let Some(store) = prometheus() else { return };
    let checks = tenantry_alerts::checks()
        .filter(|check| check.page.contains("Needs [a server]") && check.name != "not-loaded");
    for check in checks {
        let examples =
            check.page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        let reports: Vec<_> = examples
            .map(|rule| {
                report_on(&format!("rules:\n{rule}"), &format!("--prometheus {}", store.url))
            })
            .collect();
        let found: Vec<_> = reports.iter().map(|report| serious(report, "", "check")).collect();
        assert_eq!(found, [vec![check.name], vec![]]);
        // The query is one that the server takes, unless its refusal is the point.
        let shown = store.query(serious(&reports[0], "", "query")[0]);
        assert_eq!(shown.is_err(), check.name == "failing-evaluation", "{}", check.name);
        for fix in serious(&reports[0], "", "fix").into_iter().filter(|fix| !fix.is_empty()) {
            let fixed = report_on(
                &format!("rules: [{{alert: A, expr: {fix:?}}}]"),
                &format!("--prometheus {}", store.url),
            );
            assert_eq!(serious(&fixed, "", "check"), [""; 0], "{fix}");
        }
    }
}
