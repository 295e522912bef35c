//! `tenantry reach` and `tenantry check` on the incident in `examples/paths`.

use serde_json::{Value, json};
use tenantry_testbed::workspace_root;

use crate::Run;

fn tenantry(arguments: &str, stdin: &str) -> Run {
    crate::run_in(&workspace_root().join("examples/paths"), arguments, stdin)
}

const ADMIN_POLICY: &str = "{kind: AdminNetworkPolicy, metadata: {name: guard}, spec: {subject: {namespaces: {}}, egress: [{}]}}";

#[test]
fn a_block_is_explained_hop_by_hop() {
    let run = tenantry("reach tenant-shop-dev https://s3.example.org -f .", "");
    assert_eq!((run.code, run.stderr.as_str()), (Some(1), ""));
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn the_exit_code_and_the_json_give_the_verdict() {
    for (from, more, code, verdict, blocked_by) in [
        ("tenant-root", "", 0, "allow", json!([])),
        ("tenant-shop/backup", "", 1, "deny", json!(["egress"])),
        ("tenant-root", ADMIN_POLICY, 3, "depends", json!([])),
    ] {
        let run = tenantry(
            &format!("reach {from} svc/tenant-root/s3 --port 8333 -f . -f - --format json"),
            more,
        );
        let answer: Value = serde_json::from_str(&run.stdout).unwrap();
        assert_eq!(
            (run.code, &answer["verdict"], &answer["blocked_by"]),
            (Some(code), &json!(verdict), &blocked_by)
        );
        assert_eq!((&answer["cni"], &answer["cni_assumed"]), (&json!("cilium"), &json!(true)));
    }
}

#[test]
fn files_may_be_named_before_the_question_or_by_a_shell_s_pattern() {
    let files = "-f backups.yaml platform.yaml tenants.yaml";
    assert_eq!(
        tenantry(&format!("reach tenant-shop svc/tenant-root/s3:8333 {files}"), "").code,
        Some(1)
    );
    assert_eq!(
        tenantry(&format!("reach --all {files}"), "").stdout,
        tenantry("reach --all -f .", "").stdout
    );
    assert_eq!(tenantry("reach -f . tenant-root svc/tenant-root/s3:8333", "").code, Some(0));
}

#[test]
fn the_fix_is_only_yaml_and_makes_the_table_hold() {
    let before = tenantry("reach --expect expected.tsv -f .", "");
    assert_eq!(before.code, Some(1));
    assert!(
        before.stdout.starts_with("expected.tsv:4: expected allow, got deny"),
        "{}",
        before.stdout
    );

    let fix = tenantry("reach tenant-shop-dev https://s3.example.org -f . --fix", "").stdout;
    let after = tenantry("reach --expect expected.tsv -f . -f -", &fix);
    assert_eq!((after.code, after.stderr.as_str()), (Some(0), ""), "{}", after.stdout);
    assert!(after.stdout.starts_with("5 of 5 expectations hold."));
}

#[test]
fn every_connection_is_listed_or_drawn() {
    let list = |format| tenantry(&format!("reach --all -f . --format {format}"), "").stdout;
    insta::assert_snapshot!(["text", "lines", "mermaid"].map(list).join("\n"));
}

#[test]
fn bad_input_gives_no_verdict() {
    for (arguments, stdin, expected) in [
        (
            "tenant-shop svc/tenant-root/s4 -f .",
            "",
            "no Service tenant-root/s4; nearest: svc/tenant-root/s3",
        ),
        (
            "tenant-shop svc/tenant-root/s3 -f .",
            "",
            "name a port of Service tenant-root/s3: 8333/TCP (s3), 9327",
        ),
        ("tenant-shop 203.0.113.9:443 -f -", "kind: NetworkPolicy\nspec: [", "<stdin>:"),
        ("tenant-shop https://me:hunter2@[ -f .", "", "the URL is not valid"),
        ("--all -f -", "", "the input has no pod"),
        ("--all -f nowhere", "", "cannot read nowhere"),
    ] {
        let run = tenantry(&format!("reach {arguments}"), stdin);
        assert_eq!((run.code, run.stdout.as_str()), (Some(2), ""), "{arguments}");
        assert!(run.stderr.contains(expected) && !run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}

#[test]
fn an_empty_input_is_warned_of() {
    let run = tenantry("reach tenant-shop svc/tenant-root/s3:8333 -f . -f -", "");
    assert_eq!(run.stderr, "warning: <stdin> is empty\n");
}

#[test]
fn check_finds_the_grandchild_and_its_fix_makes_the_run_clean() {
    let run = tenantry("check", "");
    assert_eq!((run.code, run.stderr.as_str()), (Some(1), ""));
    insta::assert_snapshot!(run.stdout);

    let report: Value = serde_json::from_str(&tenantry("check --format json", "").stdout).unwrap();
    let finding = &report["findings"][0];
    assert_eq!([&finding["class"], &finding["subject"]], ["unreachable", "tenant-shop-dev"]);
    let mended = tenantry("check . -", finding["fix"].as_str().unwrap());
    assert_eq!(mended.code, Some(0), "{}", mended.stdout);
}

#[test]
fn check_claims_nothing_of_paths_without_a_shared_service() {
    let run = tenantry("check platform.yaml tenants.yaml", "");
    assert_eq!(run.code, Some(0));
    assert!(run.stdout.starts_with("There is no SharedService"), "{}", run.stdout);
}
