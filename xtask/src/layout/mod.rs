//! Tests that keep the layout in docs/architecture.md true.

mod imports;

use std::collections::BTreeMap;

use serde_json::Value;
use tenantry_testbed::{Process, cargo, workspace_root};

/// A crate depends only on crates in later rows. Its tests may use any.
const ROWS: &[&[&str]] = &[
    &["tenantry"],
    &["server"],
    &["check"],
    &["backup"],
    &["meter", "paths", "grafana", "gateway"],
    &["billing"],
    &["controller", "agent", "ledger"],
    &["alerts", "reach"],
    &["findings"],
    &["manifests", "net"],
    &["text"],
];
/// These are in no row: they may use any crate, and only tests may use them.
const TOOLS: [&str; 2] = ["testbed", "xtask"];

/// The workspace's packages as Cargo describes them, by their short names.
fn packages() -> anyhow::Result<BTreeMap<String, Value>> {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let metadata: Value =
        serde_json::from_str(&Process::output(cargo::command().args(arguments))?)?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    Ok(packages.map(|package| (short_name(package).to_owned(), package.clone())).collect())
}

fn short_name(package: &Value) -> &str {
    package["name"].as_str().unwrap_or_default().trim_start_matches("tenantry-")
}

#[test]
fn each_crate_depends_only_on_the_rows_below_it() -> anyhow::Result<()> {
    let row = |name: &str| ROWS.iter().position(|row| row.contains(&name));
    let packages = packages()?;
    assert!(packages.contains_key("tenantry"), "Cargo listed no packages");
    let mut faults = Vec::new();
    for (name, package) in packages.iter().filter(|(name, _)| !TOOLS.contains(&name.as_str())) {
        let Some(own_row) = row(name) else {
            faults.push(format!("{name} is in no row: add it to ROWS and docs/architecture.md"));
            continue;
        };
        for dependency in package["dependencies"].as_array().into_iter().flatten() {
            let used = short_name(dependency);
            let is_ours = dependency["path"].is_string() && dependency["kind"] != "dev";
            if is_ours && row(used).is_none_or(|used_row| used_row <= own_row) {
                faults.push(format!("{name} depends on {used}, which is not in a row below it"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

#[test]
fn no_crate_has_a_circle_of_imports() -> anyhow::Result<()> {
    let mut report = String::new();
    for (name, package) in packages()? {
        let manifest = workspace_root().join(package["manifest_path"].as_str().unwrap_or_default());
        for circle in imports::circles(&manifest.with_file_name("src"))? {
            report += &["in ", &name, ":\n", &circle].concat();
        }
    }
    assert!(report.is_empty(), "move what both sides need into a module of its own\n{report}");
    Ok(())
}

#[test]
fn circles_are_found_however_the_imports_are_written() -> anyhow::Result<()> {
    let root = "mod a; mod b; pub use b::Thing;";
    let b = "mod deep; use crate::a::Other; pub struct Thing;";
    for (a, is_circle) in [
        ("use crate::b::Thing;", true),
        ("use crate::{Thing as Renamed};", true),
        ("use super::{b::{self, deep::*}};", true),
        ("fn f() { println!(\"{}\", crate::b::deep::f()); }", true),
        ("mod inner { use super::super::b; }", true),
        ("use std::b; // crate::b\n const S: &str = \"crate::b\";", false),
        ("#[cfg(test)] mod tests { use crate::b::Thing; }", false),
    ] {
        let folder = tempfile::tempdir()?;
        std::fs::create_dir(folder.path().join("b"))?;
        for (file, text) in [("lib.rs", root), ("a.rs", a), ("b/mod.rs", b), ("b/deep.rs", "")] {
            std::fs::write(folder.path().join(file), text)?;
        }
        assert_eq!(imports::circles(folder.path())?.len(), usize::from(is_circle), "{a}");
    }
    Ok(())
}
