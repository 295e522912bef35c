//! `check --base`: only what a change brings, and a comment for its pull request.

use serde_json::json;
use tenantry_testbed::{Process, workspace_root};

use crate::check::{FAULTY, Repository, SOUND, each};
use crate::check_cases::{live_file, prometheus};
use crate::run_in;

fn git(repository: &Repository, arguments: &str) -> String {
    let mut command = Process::command("git", repository.0.path());
    command
        .args(["-c", "user.name=A", "-c", "user.email=a@example.org"])
        .args(arguments.split(' '));
    Process::output(&mut command).expect("git runs")
}

fn committed(files: &[(&str, &str)]) -> Repository {
    let repository = Repository(tempfile::tempdir().expect("a scratch folder"));
    for (name, text) in files {
        repository.write(name, text);
    }
    for arguments in ["init -q", "add -A", "commit -qm first"] {
        git(&repository, arguments);
    }
    repository
}

#[test]
fn an_old_fault_stays_old_wherever_it_moves_and_a_copy_is_new() {
    let named = |name: &str| FAULTY.replace("alert: A", &format!("alert: {name}"));
    let repository = committed(&[
        (".tenantry.yaml", "exclude: [/vendor/]"),
        ("rules/a.yaml", FAULTY),
        ("rules/broken.yaml", &format!("{SOUND}   for: [\n")),
        ("rules/mended.yaml", &named("Mended")),
        ("rules/moved.yaml", &named("Moved")),
        ("vendor/c.yaml", &named("Vendored")),
    ]);
    assert_eq!(repository.run("check --base HEAD").code, Some(0));

    git(&repository, "mv rules/moved.yaml rules/elsewhere.yaml");
    repository.write("rules/a.yaml", format!("# Moved down.\n{FAULTY}"));
    repository.write("rules/mended.yaml", SOUND);
    repository.write("new/0-copy.yaml", FAULTY);
    let status = git(&repository, "status --porcelain");
    let report = repository.report("check --base HEAD");
    assert_eq!(each(&report["findings"], "file"), json!(["new/0-copy.yaml"]));
    assert_eq!(report["coverage"]["base"], json!({"revision": "HEAD", "unchanged": 3, "gone": 1}));
    assert_eq!(git(&repository, "status --porcelain"), status);

    assert_eq!(repository.run("check new --base HEAD").code, Some(1));
    assert_eq!(run_in(&repository.0.path().join("rules"), "check --base HEAD", "").code, Some(0));
    for (arguments, complaint) in [
        ("--base nowhere", "no revision `nowhere`"),
        ("--base=--all", "no revision"),
        ("- --base HEAD", "stdin"),
    ] {
        let run = repository.run(&format!("check {arguments}"));
        assert!(run.code == Some(2) && run.stderr.contains(complaint), "{}", run.stderr);
    }
}

#[test]
fn a_finding_in_a_file_that_did_not_change_is_new_if_the_change_causes_it() {
    let platform = std::fs::read_to_string(
        workspace_root().join("crates/tenantry/tests/promises/0.1.0/input/platform.yaml"),
    )
    .unwrap();
    let (record, alert) =
        ("rules: [{record: 'a:b', expr: sum(m)}]", "rules: [{alert: A, expr: 'a:b == 0'}]");
    let repository =
        committed(&[("record.yaml", record), ("alert.yaml", alert), ("platform.yaml", &platform)]);
    let classes = each(&repository.report("check")["findings"], "class");
    assert!(classes.as_array().unwrap().contains(&json!("unreachable")), "{classes}");

    repository.write("record.yaml", record.replace("sum", "count"));
    assert_eq!(
        each(&repository.report("check --base HEAD")["findings"], "file"),
        json!(["alert.yaml"])
    );
}

#[test]
fn a_finding_whose_recording_rule_was_deleted_is_not_mended() {
    let repository = committed(&[
        ("record.yaml", "rules: [{record: 'a:b', expr: count(m)}]"),
        ("alert.yaml", "rules: [{alert: A, expr: 'a:b == 0'}]"),
    ]);
    repository.run("check --write-baseline old.json");
    git(&repository, "rm -q record.yaml");
    for flag in ["--base HEAD", "--baseline old.json"] {
        let stdout = repository.run(&format!("check {flag}")).stdout;
        assert!(
            stdout.contains("may still hold")
                && !stdout.contains("Mended")
                && !stdout.contains("Gone since: 1"),
            "{stdout}"
        );
    }
}

#[test]
fn the_comment_is_markdown_in_which_users_text_stays_text() {
    let repository = committed(&[("a.yaml", FAULTY)]);
    assert!(
        repository
            .run("check --base HEAD --format markdown")
            .stdout
            .starts_with("### tenantry: this change brings no findings")
    );
    let rules = json!({"rules": [
        {"alert": "<img src=x> @all [a](https://example.org)", "expr": "count(m{a=\"```\"}) == 0"},
        {"alert": "Raw", "expr": "m_total > 1"},
        {"alert": "Later", "expr": "m > ${LIMIT}"},
    ]});
    repository.write("new_rules.yaml", rules.to_string());
    insta::assert_snapshot!(
        "markdown",
        repository.run("check --base HEAD --format markdown").stdout
    );

    let many: serde_json::Value =
        (0..1500).map(|n| json!({"alert": format!("A{n}"), "expr": "vector(0)"})).collect();
    repository.write("new_rules.yaml", json!({"rules": many}).to_string());
    let comment = repository.run("check --format markdown").stdout;
    assert!(
        comment.len() < 65_536 && comment.contains(" more\n") && comment.contains("1501 errors")
    );
}

#[test]
fn against_a_server_it_says_how_a_change_alters_the_firing() {
    let Some(store) = prometheus() else { return };
    let (flapping, same) =
        (live_file("flapping-1/broken.yaml"), live_file("wrong-job-1/fixed.yaml"));
    let repository = committed(&[("a.yaml", &flapping), ("b.yaml", &same)]);
    repository.write("a.yaml", live_file("flapping-1/fixed.yaml"));
    let live = format!("check --base HEAD --prometheus {} --save-snapshot facts.json", store.url);
    for arguments in [&live, "check --base HEAD --snapshot facts.json"] {
        let stdout = repository.run(arguments).stdout;
        for expected in [
            "1 of 2 alerts would fire differently",
            "SensorUnreadable before: 72 times",
            "SensorUnreadable after: once",
            "Gone since: 1.",
        ] {
            assert!(stdout.contains(expected), "{stdout}");
        }
    }
}
