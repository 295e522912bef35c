//! `tenantry usage` on the ledger in `examples/usage`.

use std::process::Command;

use tenantry_testbed::workspace_root;

/// The exit code, then stdout, then stderr. The arguments are split at spaces.
fn usage(arguments: &str) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_tenantry"))
        .arg("usage")
        .args(arguments.split(' '))
        .env("TENANTRY_LEDGER", "march.db")
        .current_dir(workspace_root().join("examples/usage"))
        .output()
        .expect("tenantry starts");
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    format!("{}\n{stdout}{stderr}", output.status)
}

#[test]
fn a_month_as_a_table() {
    insta::assert_snapshot!(usage("--month 2026-03 --prices prices.yaml --decimals 2"));
}

#[test]
fn a_day_for_programs() {
    let day = "--from 2026-03-19 --to 2026-03-20 --zone +01:00 --tenant tenant-acme-dev --prices prices.yaml";
    let formats = ["json --by workload", "csv", "focus"]
        .map(|format| usage(&format!("{day} --format {format}")));
    insta::assert_snapshot!(formats.join("\n"));
}

#[test]
fn focus_fails_rather_than_call_anything_free() {
    let prices =
        tenantry_testbed::sandbox::file("prices.yaml", "currency: EUR\nresources: {cpu: 1}")
            .unwrap();
    let said = usage(&format!("--month 2026-03 --format focus --prices {}", prices.display()));
    assert!(
        said.starts_with("exit status: 1") && said.contains("warning: Unpriced, and in no total: "),
        "{said}"
    );
    assert_eq!(said.matches("Usage-Based").count(), 3, "one row of cpu for each tenant");
}

#[test]
fn what_cannot_run_says_why() {
    for (arguments, why) in [
        ("--ledger absent.db", "--ledger absent.db: there is no ledger yet"),
        ("--ledger prices.yaml", "it is not a tenantry ledger"),
        ("--ledger postgres://bill:hunter2@127.0.0.1:port/usage", "--ledger: expected postgres://"),
        ("--tenant tenant-akme", "it has no tenant `tenant-akme`"),
        ("--format focus", "needs --prices"),
        ("--prices absent.yaml", "cannot read absent.yaml"),
        ("--month March", "expected a month such as 2026-03"),
    ] {
        let said = usage(arguments);
        assert!(said.starts_with("exit status: 2\nerror: ") && said.contains(why), "{said}");
        assert!(!said.contains("hunter2"), "{said}");
    }
    assert!(!workspace_root().join("examples/usage/absent.db").exists());
}
