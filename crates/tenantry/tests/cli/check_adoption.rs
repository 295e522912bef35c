//! Living with findings: comments, the config, a baseline and the pre-commit hook.

use serde_json::{Value, json};
use tenantry_testbed::workspace_root;

use crate::check::{FAULTY, Repository, SOUND, each};
use crate::run_in;

#[test]
fn a_comment_silences_one_check_for_one_rule() {
    const IGNORE: &str = "# tenantry: ignore impossible-threshold";
    let other = |name| format!("- alert: {name}\n  expr: count(m) == 0\n");
    for (rule, is_silenced) in [
        ("@ -- a reason\n# more\n- alert: A\n  expr: count(m) == 0\n", true),
        ("- alert: A @\n  expr: count(m) == 0\n", true),
        ("- alert: A\n  @\n  expr: count(m) == 0\n", true),
        ("- alert: A\n  expr: count(m) == 0\n  @\n", true),
        ("- alert: A\n  expr: |\n    count(m) == 0 @\n", true),
        ("-\n  @\n  alert: A\n  expr: count(m) == 0\n", true),
        ("@\n-\n  alert: A\n  expr: count(m) == 0\n", true),
        (
            "# tenantry: ignore lost-le, impossible-threshold\n- {alert: A, expr: count(m) == 0}\n",
            true,
        ),
        ("# tenantry: ignore lost-le\n- alert: A\n  expr: count(m) == 0\n", false),
    ] {
        let rules =
            format!("rules:\n{}{}{}", other("Before"), rule.replace('@', IGNORE), other("After"));
        let report = Repository::of(&[("rules.yaml", &rules)]).report("check");
        let left =
            if is_silenced { json!(["Before", "After"]) } else { json!(["Before", "A", "After"]) };
        assert_eq!(each(&report["findings"], "subject"), left, "{rule}");
        assert_eq!(report["coverage"]["silenced"], usize::from(is_silenced));
    }
}

#[test]
fn the_config_is_found_from_a_folder_below_it() {
    let config = "fail-on: warning\nexclude: [rules/vendor/]\nchecks:\n  impossible-threshold: warning\n  raw-counter: off\n";
    let repository = Repository::of(&[
        (".tenantry.yaml", config),
        ("rules/a.yaml", FAULTY),
        ("rules/b.yaml", &SOUND.replace("m > 1", "m_total > 1")),
        ("rules/vendor/c.yaml", FAULTY),
    ]);
    let report = repository.report("check");
    assert_eq!(each(&report["findings"], "severity"), json!(["warning"]));
    let below = run_in(&repository.0.path().join("rules"), "check", "");
    assert_eq!(below.code, Some(1));
    assert!(below.stdout.ends_with("1 warning, 0 advice. Files excluded: 1. Silenced: 1.\n"));
    assert_eq!(repository.run("check --fail-on error").code, Some(0));
}

#[test]
fn the_config_can_require_labels_and_annotations() {
    let config = "prometheus-version: 2\nrequire:\n  labels:\n    priority: {values: [1, 2]}\n  annotations:\n    summary:\n    runbook_url: {matches: 'https://.+'}\n";
    let rules = "rules:
- {alert: Good, expr: 'rate(m_bucket{le=\"1\"}[5m]) > 1', labels: {priority: 1}, annotations: {summary: s, runbook_url: 'https://a'}}
- {alert: Bad, expr: m > 1, labels: {priority: 3}, annotations: {runbook_url: 'see https://a'}}
";
    let report = Repository::of(&[(".tenantry.yaml", config), ("a.yaml", rules)]).report("check");
    assert_eq!(
        each(&report["findings"], "message"),
        json!([
            "Bad lacks the annotation `summary`, which the config requires",
            "Bad has \"3\" for the label `priority`, which must be one of `1`, `2`",
            "Bad has \"see https://a\" for the annotation `runbook_url`, which must match `https://.+`",
        ])
    );
}

#[test]
fn a_mistake_in_the_config_stops_the_run_and_is_placed() {
    for (config, complaint) in [
        ("\nfail_on: warning", "unknown field `fail_on`"),
        ("checks:\n  lost-lee: off", "did you mean `lost-le`?"),
        ("checks:\n  lost-le: loud", "expected off, advice"),
        ("\nlookback: 5 min", "expected a duration"),
        ("require:\n  labels: {team: {matches: '('}}", "unclosed group"),
        ("require:\n  lables: {}", "unknown field `lables`"),
        ("\nprometheus-version: 4", "expected `2` or `3`"),
        ("\nversion: 2", "reads version 1 only"),
    ] {
        let run = Repository::of(&[(".tenantry.yaml", config), ("a.yaml", SOUND)]).run("check");
        assert_eq!(run.code, Some(2));
        assert!(
            run.stderr.contains(".tenantry.yaml:2") && run.stderr.contains(complaint),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn a_baseline_excuses_old_findings_and_no_new_one() {
    let repository = Repository::of(&[("rules/a.yaml", FAULTY), ("empty/b.yaml", "")]);
    assert_eq!(repository.run("check --write-baseline old.json").code, Some(0));
    assert_eq!(repository.run("check empty --write-baseline old.json").code, Some(2));

    repository.write("rules/a.yaml", format!("# Moved down.\n{}", FAULTY.replace(" == ", "==")));
    let below = run_in(&repository.0.path().join("rules"), "check --baseline ../old.json", "");
    assert_eq!(below.code, Some(0));
    assert!(below.stdout.ends_with("In the baseline: 1.\n"), "{}", below.stdout);

    repository.write(".tenantry.yaml", "baseline: old.json");
    repository.write("rules/a.yaml", format!("{FAULTY}  - {{alert: A, expr: count(m) == 0}}\n"));
    assert_eq!(each(&repository.report("check")["findings"], "line"), json!([6]));

    repository.write("rules/a.yaml", SOUND);
    assert!(repository.run("check").stdout.ends_with("Mended since the baseline: 1.\n"));
    assert_eq!(repository.run("check --baseline missing.json").code, Some(2));
}

#[test]
fn the_pre_commit_hook_checks_the_whole_repository() {
    let hooks = std::fs::read_to_string(workspace_root().join(".pre-commit-hooks.yaml")).unwrap();
    let hooks: Value = serde_saphyr::from_str(&hooks).unwrap();
    assert_eq!(hooks[0]["pass_filenames"], false);
    let arguments = hooks[0]["entry"].as_str().unwrap().strip_prefix("tenantry ").unwrap();
    for (rules, code) in [(FAULTY, 1), (SOUND, 0)] {
        assert_eq!(Repository::of(&[("a/b.yaml", rules)]).run(arguments).code, Some(code));
    }
}

#[test]
fn a_config_or_baseline_past_the_size_limit_is_refused() {
    let repository = Repository::of(&[("a.yaml", SOUND)]);
    let huge = std::fs::File::create(repository.0.path().join("huge")).unwrap();
    huge.set_len(1 << 30).unwrap();
    for flag in ["--config", "--baseline"] {
        let run = repository.run(&format!("check {flag} huge"));
        assert_eq!(run.code, Some(2));
        assert!(
            run.stderr.contains("cannot read huge") && run.stderr.contains("limit of 64 MiB"),
            "{}",
            run.stderr
        );
    }
}
