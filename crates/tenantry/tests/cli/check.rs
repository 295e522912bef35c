//! What `tenantry check` reads, what it prints, and how it exits.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tenantry_testbed::{programs, workspace_root};

use crate::{Run, run_in};

pub(crate) const FAULTY: &str =
    "groups:\n- name: g\n  rules:\n  - alert: A\n    expr: count(m) == 0\n";
pub(crate) const SOUND: &str = "groups:\n- name: g\n  rules:\n  - alert: B\n    expr: m > 1\n";

pub(crate) struct Repository(pub TempDir);

impl Repository {
    pub(crate) fn of(files: &[(&str, &str)]) -> Self {
        let repository = Self(tempfile::tempdir().expect("a scratch folder"));
        for (name, text) in [(".git/HEAD", "")].iter().chain(files) {
            repository.write(name, text);
        }
        repository
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().expect("a folder")).expect("room for a folder");
        fs::write(path, content).expect("room for a file");
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        run_in(self.0.path(), arguments, "")
    }

    pub(crate) fn report(&self, arguments: &str) -> Value {
        parsed(&self.run(&format!("{arguments} --format json")))
    }
}

fn parsed(run: &Run) -> Value {
    serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("no JSON: {}", run.stderr))
}

/// One field of each entry of a list.
pub(crate) fn each(list: &Value, field: &str) -> Value {
    list.as_array().expect("a list").iter().map(|entry| entry[field].clone()).collect()
}

fn example(arguments: &str, stdin: &str) -> Run {
    run_in(&workspace_root().join("examples/alerts"), arguments, stdin)
}

#[test]
fn the_example_in_each_format() {
    for format in ["text", "json", "github"] {
        let run = example(&format!("check rules --format {format}"), "");
        assert_eq!((run.code, run.stderr.as_str()), (Some(1), ""));
        insta::assert_snapshot!(format, run.stdout);
    }
}

#[test]
fn sarif_has_a_rule_and_a_region_for_each_result() {
    let log = parsed(&example("check rules --format sarif", ""));
    let run = &log["runs"][0];
    assert_eq!(log["version"], "2.1.0");
    let checks = ["impossible-join", "impossible-threshold", "missing-label", "phantom-series"];
    assert_eq!(each(&run["tool"]["driver"]["rules"], "id"), json!(checks));
    assert_eq!(each(&run["results"], "level"), json!(["error", "error", "warning", "error"]));
    assert_eq!(
        run["results"][0]["locations"][0]["physicalLocation"],
        json!({
            "artifactLocation": {"uri": "examples/alerts/rules/backups.yaml"},
            "region": {"startLine": 5, "startColumn": 51, "endLine": 5, "endColumn": 60},
        })
    );
    let skipped = &run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"];
    assert_eq!(skipped, "not checked: MeterSilent: `lag` is MetricsQL");
}

#[test]
fn a_sarif_fingerprint_outlasts_an_edit_and_a_change_of_folder() {
    let repository = Repository::of(&[(
        "rules/a.yaml",
        &format!("{FAULTY}  - {{alert: A, expr: count(m) == 0}}\n"),
    )]);
    let prints = |run: Run| each(&parsed(&run)["runs"][0]["results"], "partialFingerprints");
    let before = prints(repository.run("check --format sarif"));
    assert_ne!(before[0], before[1]);
    repository.write(
        "rules/a.yaml",
        format!("# Moved down.\n{FAULTY}  - {{alert: A, expr: count(m)==0}}\n"),
    );
    let path = repository.0.path().join("rules");
    assert_eq!(
        prints(run_in(&path, &format!("check {} --format sarif", path.display()), "")),
        before
    );
}

#[test]
fn explain_prints_each_page() {
    for check in tenantry_alerts::checks() {
        let path = workspace_root().join(format!("docs/checks/{}.md", check.name));
        assert_eq!(
            example(&format!("explain {}", check.name), "").stdout,
            fs::read_to_string(path).unwrap()
        );
    }
}

#[test]
fn explain_lists_a_class_and_corrects_a_name() {
    let blind = example("explain blind", "").stdout;
    assert!(blind.contains("vanishing-metric") && !blind.contains("lost-le"), "{blind}");
    let run = example("explain phantom-serie", "");
    assert_eq!(run.code, Some(2));
    assert!(run.stderr.contains("did you mean `phantom-series`?"), "{}", run.stderr);
}

#[test]
fn only_errors_fail_a_run_and_checking_nothing_is_not_success() {
    let repository = Repository::of(&[
        ("faulty.yaml", FAULTY),
        ("sound.yaml", SOUND),
        ("warned.yaml", &SOUND.replace("m > 1", "m_total > 1")),
        ("variable.yaml", &SOUND.replace("m > 1", "m > ${LIMIT}")),
        ("other/service.yaml", "kind: Service"),
    ]);
    for (arguments, code) in [
        ("check", 1),
        ("check sound.yaml warned.yaml variable.yaml", 0),
        ("check warned.yaml --fail-on warning", 1),
        ("check sound.yaml --fail-on advice --fail-on-skipped", 0),
        ("check sound.yaml variable.yaml --fail-on-skipped", 1),
        ("check variable.yaml", 2),
        ("check other", 2),
        ("check -", 2),
        ("check sound.yaml missing.yaml", 2),
    ] {
        assert_eq!(repository.run(arguments).code, Some(code), "{arguments}");
    }
    assert_eq!(repository.report("check other")["coverage"]["rules"], 0);
}

#[test]
fn a_repository_is_searched_and_one_broken_file_hides_no_other() {
    let repository = Repository::of(&[
        (".gitignore", "built/\n"),
        ("built/rules.yaml", FAULTY),
        ("broken.yaml", &format!("{SOUND}   for: [\n")),
        ("chart/Chart.yaml", "name: chart"),
        ("chart/templates/rules.yaml", &FAULTY.replace('0', "{{ .Values.least }}")),
        ("chart/templates/service.yaml", "{{ broken"),
        ("deep.yaml", &format!("{SOUND}x: {}", "[".repeat(100_000))),
        ("rules/a.yml", FAULTY),
    ]);
    std::os::unix::fs::symlink("..", repository.0.path().join("rules/loop")).unwrap();
    let report = repository.report("check .");
    assert_eq!(each(&report["findings"], "file"), json!(["broken.yaml", "rules/a.yml"]));
    assert_eq!(each(&report["findings"], "line"), json!([6, 5]));
    assert_eq!(
        each(&report["coverage"]["skipped"], "file"),
        json!(["broken.yaml", "chart/Chart.yaml", "chart/templates/rules.yaml", "deep.yaml"])
    );
}

#[test]
fn a_file_from_windows_gives_the_same_result() {
    let text =
        fs::read_to_string(workspace_root().join("examples/alerts/rules/platform.yaml")).unwrap();
    let repository = Repository::of(&[("rules.yaml", &text)]);
    let outputs =
        || ["check", "check --format json"].map(|arguments| repository.run(arguments).stdout);
    let clean = outputs();
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [marked.into_bytes(), wide] {
        repository.write("rules.yaml", bytes);
        assert_eq!(outputs(), clean);
    }
}

#[test]
fn a_warning_that_recurs_is_listed_after_the_third_time() {
    let rule = |n| json!({"alert": format!("A{n}"), "expr": "sum(m) > 1", "annotations": {"a": "{{ $labels.pod }}"}});
    let rules = (1..=5).map(|n| format!("- {}\n", rule(n))).collect::<Vec<_>>().concat();
    let stdout = example("check -", &format!("rules:\n{rules}")).stdout;
    assert_eq!(stdout.matches("prints nothing").count(), 3);
    assert!(
        stdout.contains(
            "2 more like those above, at `$labels.pod`\n  <stdin>: A4 (line 5), A5 (line 6)\n"
        ),
        "{stdout}"
    );
    assert!(stdout.contains("5 warnings"));
}

#[test]
fn a_rules_name_stays_text() {
    let rules = FAULTY.replace("alert: A", r#"alert: "../A\n::error::\e[2J""#);
    let repository = Repository::of(&[("a,b.yaml", &rules)]);
    for format in ["text", "github"] {
        let stdout = repository.run(&format!("check --format {format} --proofs out")).stdout;
        assert!(!stdout.contains('\u{1b}') && !stdout.contains("\n::error::"), "{stdout}");
    }
    assert!(repository.run("check --format github").stdout.starts_with("::error file=a%2Cb.yaml,"));
    let proof = &repository.report("check --proofs out")["findings"][0]["proof"];
    assert_eq!(proof, "out/A-error-2J.test.yaml");
}

#[test]
fn promtool_passes_the_proofs_where_the_report_says_they_are() {
    let Some(promtools) = programs::promtools_or_skip() else { return };
    let repository = Repository::of(&[("a.yaml", FAULTY), ("b.yaml", FAULTY)]);
    let proofs = each(&repository.report("check --proofs out/new")["findings"], "proof");
    assert_eq!(proofs, json!(["out/new/A.test.yaml", "out/new/A-2.test.yaml"]));
    for promtool in promtools {
        let output = Command::new(promtool)
            .args(["test", "rules"])
            .args(proofs.as_array().unwrap().iter().filter_map(Value::as_str))
            .current_dir(repository.0.path())
            .output()
            .unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}
