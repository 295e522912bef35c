//! Verdicts that were reached without this engine: see `cases/README.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use tenantry_reach::{
    Answer, CiliumRelease, Cluster, Cni, Connections, Expectations, Peers, Resource, Settings,
    Verdict,
};
use tenantry_testbed::{reference, workspace_root};

use crate::{ask, resources, under};

pub(crate) fn cases(name: &str) -> PathBuf {
    workspace_root().join("crates/reach/tests/cases").join(name)
}

pub(crate) fn folders_in(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).expect("a folder").flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}

pub(crate) fn load(paths: &[PathBuf], settings: Settings) -> Cluster {
    let input = tenantry_manifests::read(paths, Resource::may_be_in).expect("readable files");
    Cluster::new(Resource::read_all(&input), settings)
}

/// As the tables spell it.
fn blocked_by(answer: &Answer) -> String {
    let sides: Vec<_> = answer.blocked_by.iter().map(ToString::to_string).collect();
    if sides.is_empty() { "-".to_owned() } else { sides.join(",") }
}

/// The number of rows, and those that do not hold.
fn check(cluster: &Cluster, table: &Path) -> (usize, Vec<String>) {
    let text = fs::read_to_string(table).expect("a table");
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split('\t').collect()).collect();
    let column = lines[0].iter().position(|name| *name == "blocked_by");
    let expectations = Expectations::parse(&table.to_string_lossy(), &text);
    let rows = expectations.expect("a valid table").check(|from, to| cluster.ask(from, to));
    let wrong = rows.iter().filter(|row| {
        let sides = column.map(|column| lines[row.line - 1][column].to_owned());
        !row.holds || (sides.is_some() && sides != row.answer.as_ref().map(blocked_by))
    });
    (rows.len(), wrong.map(ToString::to_string).collect())
}

fn check_each_in(parent: &str) -> usize {
    let (mut rows, mut wrong) = (0, Vec::new());
    for case in folders_in(&cases(parent)) {
        let cluster = load(&[case.join("manifests.yaml")], under(Cni::Cilium));
        let checked = check(&cluster, &case.join("expected.tsv"));
        rows += checked.0;
        wrong.extend(checked.1);
    }
    assert!(wrong.is_empty(), "{} of {rows} rows:\n{}", wrong.len(), wrong.join("\n"));
    rows
}

#[test]
fn each_rule_of_cilium_holds() {
    assert!(check_each_in("rules") > 100);
}

#[test]
fn random_clusters_are_judged_as_cilium_judges_them() {
    assert_eq!(check_each_in("random"), 1500);
}

#[test]
fn releases_differ_where_cilium_s_do() {
    let table = fs::read_to_string(cases("versions.tsv")).unwrap();
    for row in table.lines().filter(|line| !line.starts_with('#')) {
        let [point, kind, spec, to, expected @ ..] = &row.split('\t').collect::<Vec<_>>()[..]
        else {
            panic!("a short row: {row}");
        };
        let pod = |name, namespace, ports| {
            format!(
                "{{kind: Pod, metadata: {{name: {name}, namespace: {namespace}}}, spec: {{containers: [{{ports: [{ports}]}}]}}}}"
            )
        };
        let claim = point.contains("another pod has http=80");
        let objects = resources(
            &[
                pod("x", "a", ""),
                pod("y", "a", "{name: http, containerPort: 8080}"),
                pod("z", "b", if claim { "{name: http, containerPort: 80}" } else { "" }),
                format!("{{kind: {kind}, metadata: {{name: p, namespace: a}}, spec: {spec}}}"),
            ]
            .join("\n"),
        );
        let answer = |cilium_release| {
            let settings = Settings { cilium_release, ..under(Cni::Cilium) };
            ask(&Cluster::new(objects.clone(), settings), "a/x", &format!("{to}:8080"))
        };

        assert_eq!(
            CiliumRelease::ALL.map(|release| blocked_by(&answer(Some(release)))),
            expected,
            "{row}"
        );
        let releases_differ = expected.iter().any(|cell| *cell != expected[0]);
        let unpinned = answer(None);
        assert_eq!(unpinned.verdict == Verdict::Depends, releases_differ, "{row}");
        assert_eq!(unpinned.depends_on.concat().contains("Cilium release"), releases_differ);
    }
}

#[test]
fn cozystack_s_tenants_are_cut_off_until_they_get_one_rule() {
    let Some(reference) = reference() else { return };
    let mut files =
        vec![reference.join("cozystack/tenants.yaml"), cases("cozystack/workloads.yaml")];
    let settings = Settings { cluster_domain: Some("cozy.local".into()), ..Settings::default() };
    let table = cases("cozystack/expected.tsv");
    assert_eq!(check(&load(&files, settings.clone()), &table), (31, Vec::new()));

    let grandchild =
        ask(&load(&files, settings.clone()), "tenant-alpha-dev", "https://s3.example.org");
    let miss = "wants namespace tenant-alpha, but the pod is in tenant-root";
    assert!(grandchild.to_string().contains(miss), "{grandchild}");

    files.push(cases("cozystack/fix-alpha.yaml"));
    let flipped = check(&load(&files, settings), &table).1;
    assert_eq!(flipped.len(), 7);
    assert!(flipped.iter().all(|row| row.contains("got allow: tenant-alpha/")), "{flipped:?}");
}

#[test]
fn connection_lists_equal_netpol_analyzer_s() {
    let Some(reference) = reference() else { return };
    let folders = folders_in(&reference.join("netpol-analyzer"));
    assert!(!folders.is_empty());
    let lines = |text: String| text.lines().map(str::to_owned).collect::<BTreeSet<_>>();
    let mut wrong = Vec::new();
    for folder in folders {
        let cluster = load(
            &[folder.join("input")],
            Settings { like_netpol_analyzer: true, ..under(Cni::Kubernetes) },
        );
        let peers = Peers::of(&[&cluster]);
        let ours = lines(Connections::new(&cluster, &peers).lines().to_string());
        let theirs = lines(fs::read_to_string(folder.join("expected.txt")).unwrap());
        let name = folder.display();
        wrong.extend(ours.difference(&theirs).take(3).map(|line| format!("{name}: extra {line}")));
        wrong.extend(theirs.difference(&ours).take(3).map(|line| format!("{name}: lacks {line}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
