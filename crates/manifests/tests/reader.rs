#![expect(clippy::unwrap_used, reason = "a test's helpers may panic too")]

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use tenantry_manifests::{Input, Located, Node, Object, SkipReason, limits, read};

fn document(text: &str) -> Node {
    let input = Input::from_text("a.yaml", text);
    assert!(input.skipped.is_empty(), "{:?}", input.skipped);
    input.documents().next().unwrap().clone()
}

fn refusal(text: impl Into<Vec<u8>>) -> (usize, SkipReason) {
    let skipped = Input::from_text("a.yaml", text).skipped.remove(0);
    (skipped.span.unwrap().start().line, skipped.reason)
}

fn write(root: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), text).unwrap();
    }
}

#[derive(Debug, Deserialize)]
struct Policy {
    rules: Vec<Located<Rule>>,
    labels: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
struct Rule {
    port: u16,
}

#[test]
fn deserialized_parts_know_their_place() {
    let text = "labels: {v: 1.10}\nrules:\n- port: 80\n\n- {port: 443}\n";
    let policy: Policy = document(text).deserialize().unwrap();
    let place = |rule: &Located<Rule>| rule.location.clone().map(|at| (at.line, at.column));
    let rules: Vec<_> = policy.rules.iter().map(|rule| (rule.port, place(rule))).collect();
    assert_eq!(rules, [(80, Some((3, 3))), (443, Some((5, 3)))]);
    assert_eq!(policy.labels["v"], "1.10");
}

#[test]
fn a_wrong_shape_is_named_with_its_line_and_path() {
    let error = document("labels:\nrules:\n- port: 80\n- port: http\n").deserialize::<Policy>();
    assert_eq!(
        error.unwrap_err().to_string(),
        "a.yaml:4: rules[1].port: invalid type: string \"http\", expected u16"
    );
}

#[test]
fn an_object_from_a_cluster_reads_alike_but_has_no_place() {
    let json = json!({"metadata": {"name": "a"}, "rules": [{"port": 80}], "labels": {"x": "null"}});
    let object = Object::from_json("cilium.io/v2", "CiliumNetworkPolicy", &json);
    assert_eq!((object.group(), object.name(), object.namespace()), ("cilium.io", Some("a"), None));
    let policy: Policy = object.node().deserialize().unwrap();
    assert_eq!((policy.rules[0].port, &policy.rules[0].location), (80, &None));
    assert_eq!(object.node().deserialize::<Value>().unwrap(), json);
}

#[test]
fn lists_arrays_and_json_streams_are_opened() {
    let kinds = |text: &str| -> Vec<_> {
        let describe = |o: Object| format!("{} {}", o.kind(), o.location().unwrap().line);
        Input::from_text("a", text).objects().map(describe).collect()
    };
    let lists = "kind: List\nitems:\n- kind: Pod\n- kind: RoleList\n  items:\n  - {}\n---\n---\nkind: AllowList\n";
    assert_eq!(kinds(lists), ["Pod 3", "Role 6", "AllowList 9"]);
    assert_eq!(kinds("[\n\t{\"kind\":\"A\"}]"), ["A 2"]);
    assert_eq!(kinds("{\"kind\":\"A\"}\n{\n\t\"kind\": \"B\"\n}\n"), ["A 1", "B 2"]);
}

#[test]
fn anchors_and_merges_resolve_to_where_they_were_written() {
    let text =
        "a: &x {p: 1, q: 1}\nb: &y {q: 2, r: 2}\nc:\n  p: 3\n  <<: [*x, *y]\nd: &x 4\ne: *x\n";
    let root = document(text);
    let merged = root.get("c").unwrap();
    assert_eq!(merged.deserialize::<Value>().unwrap(), json!({"p": 3, "q": 1, "r": 2}));
    assert_eq!(merged.get("r").unwrap().location().unwrap().line, 2);
    assert_eq!(root.get("e").unwrap().as_i64(), Some(4));
}

#[test]
fn a_mapping_ends_with_its_last_value_even_if_that_is_an_alias() {
    let root = document("a: &x 1\nb:\n  c: 2\n  d: *x\n# on e\ne: 3\n");
    assert_eq!(root.get("b").unwrap().span().unwrap().text(), "c: 2\n  d: *x");
}

#[test]
fn of_a_repeated_key_the_last_counts() {
    let root = document("a: 1\na: 2\n");
    assert_eq!(root.get("a").unwrap().as_i64(), Some(2));
    assert_eq!(root.repeated_keys()[0].location().unwrap().line, 2);
}

#[test]
fn a_part_of_a_scalar_is_found_in_every_style() {
    for (text, written, line) in [
        ("e: é + b\n  + needle > 1", "needle >", 2),
        ("e: |- # note\n  a +\n    needle > 1\n", "needle >", 3),
        ("e: >2\n\n   a\n\n  + needle\n  > 1\n", "needle\n  >", 5),
        ("e: 'a{b=''c''} + needle > 1'", "needle >", 1),
        ("e: &a !!str \"a{b=\\\"\\u00e9\\\"}\\n+ \\\n  needle \\x3e 1\"", "needle \\x3e", 2),
        ("{\"e\": \"\\ud83d\\ude00 needle \\u003e 1\"}", "needle \\u003e", 1),
    ] {
        let root = document(text);
        let node = root.get("e").unwrap();
        let start = node.as_str().unwrap().find("needle >").unwrap();
        let span = node.span_of(start..start + "needle >".len()).unwrap();
        assert_eq!((span.text(), span.start().line), (written, line), "{text}");
    }
}

#[test]
fn every_encoding_reads_as_the_clean_file() {
    let clean = "a: |\n  é😀\n  x\nb: 1\n";
    let marked = format!("\u{FEFF}{}", clean.replace('\n', "\r\n"));
    for bytes in [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        assert_eq!(Input::from_text("a", bytes).files[0].source.text(), clean);
    }
    let unmarked: Vec<u8> = clean.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(refusal(unmarked), (1, SkipReason::NotText));
    assert_eq!(refusal(*b"a: 1\nb: caf\xe9\n"), (2, SkipReason::NotText));
    assert_eq!(refusal("a: 1\n\0b: 2\n"), (2, SkipReason::NotText));
}

#[test]
fn a_broken_document_does_not_hide_the_others() {
    let input = Input::from_text("a.yaml", "kind: A\n---\nkind: B\n  x: 1\n---\nkind: C\n");
    assert_eq!(input.objects().map(|o| o.kind().to_owned()).collect::<Vec<_>>(), ["A", "C"]);
    assert!(input.skipped[0].to_string().starts_with("a.yaml:4: not valid YAML"));
}

#[test]
fn a_template_is_told_from_a_broken_file() {
    for template in [
        "{{- if .Values.on }}\nkind: A\n{{- end }}\n",
        "kind: A\nname: {{ name }}\n",
        "a:\n{% for x in y %}\n- b\n{% endfor %}\n",
        "a: [${LIST}]\n",
    ] {
        assert_eq!(refusal(template).1, SkipReason::Template, "{template}");
    }
    for broken in ["a: {{ $labels.job }} is down\n", "a: '{{ now }}'\n b: 1\n", "a: &x [*x]\n"] {
        assert!(matches!(refusal(broken).1, SkipReason::Invalid(_)), "{broken}");
    }
}

#[test]
fn limits_refuse_deep_and_explosive_input() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(document(&nested(limits::MAX_NESTING)).deserialize::<Value>().is_ok());
    assert_eq!(refusal(nested(limits::MAX_NESTING + 1)).1, SkipReason::TooDeep);
    assert_eq!(refusal(nested(100_000)).1, SkipReason::TooDeep);
    assert_eq!(refusal("- ".repeat(100_000)).1, SkipReason::TooDeep);

    let chain = |links, width| {
        (1..links).fold("a0: &a0 x\n".to_owned(), |mut text, n| {
            writeln!(text, "a{n}: &a{n} [{}]", format!("*a{},", n - 1).repeat(width)).unwrap();
            text
        })
    };
    assert_eq!(refusal(chain(12, 9)).1, SkipReason::TooManyAliases);
    assert_eq!(refusal(chain(500, 1)).1, SkipReason::TooDeep);
}

#[cfg(unix)]
#[test]
fn a_folder_is_read_once_and_what_is_left_out_is_accounted_for() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    write(
        root,
        &[
            (".gitignore", "ignored/\n"),
            ("ignored/a.yaml", "kind: A"),
            ("z/b.YML", "kind: B"),
            ("z/notes.txt", "kind: C"),
            ("z/other.yaml", "unrelated: ["),
            ("chart/Chart.yaml", "name: c"),
            ("chart/templates/d.yaml", "kind: '{{ template \"kind\" }}'"),
        ],
    );
    std::os::unix::fs::symlink(root, root.join("z/loop")).unwrap();
    std::os::unix::fs::symlink(root.join("z"), root.join("a-link")).unwrap();
    let huge = fs::File::create(root.join("huge.json")).unwrap();
    huge.set_len((tenantry_text::MAX_FILE_MIB << 20) + 1).unwrap();

    let input = read(&[root, &root.join("z/b.YML")], |text| text.contains("kind")).unwrap();
    let names: Vec<_> = input.files.iter().map(|file| Path::new(file.source.name())).collect();
    assert_eq!(names, [root.join("z/b.YML")]);
    let reasons: Vec<_> = input.skipped.iter().map(|skipped| skipped.reason.clone()).collect();
    assert_eq!(reasons, [SkipReason::Template, SkipReason::TooLarge]);
    assert_eq!(input.passed_over, 2);

    let missing = read(&[root.join("missing.yaml")], |_| true).unwrap_err();
    assert!(missing.to_string().ends_with("missing.yaml"));
}
