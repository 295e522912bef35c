use proptest::prelude::*;
use serde_json::json;

use super::*;

fn rendered(template: &str) -> Result<String, String> {
    let values = json!({
        "Mode": "backup",
        UNGUARDED: {"Backup": {"Name": "to-be"}},
        "Parameters": {"a-b": "dashed", "empty": "", "trap": "{{ .Mode }}"},
        "Application": {"spec": {"replicas": 3, "ports": [80, 443]}},
    });
    string(template, &values, None).map(|text| text.as_str().unwrap().to_owned())
}

#[test]
fn renders_as_go_does() {
    for (template, expected) in [
        ("${shell} }} {", "${shell} }} {"),
        ("{{.Mode}}-{{ .Application.spec.replicas }}", "backup-3"),
        (r#"{{ index .Parameters "a-b" }}{{ index .Application.spec.ports 1 }}"#, "dashed443"),
        (r#"{{ default "x" .Parameters.no }}{{ .Parameters.empty | default `y` }}"#, "xy"),
        (r#"{{ default "}}" (index .Parameters "no") }}"#, "}}"),
        (r#"{{ .Parameters.no | upper | default "z" }}{{ .Mode | default .No }}"#, "zbackup"),
        ("{{ if .Backup }}{{ .Backup.Name }}{{ end }}.", "."),
        (r#"{{ if eq .Mode "restore" }}r{{ else if not .No.Such }}n{{ else }}e{{ end }}"#, "n"),
        ("{{ if and .Mode .No }}a{{ end }}{{ if or .No .Mode }}o{{ end }}", "o"),
        ("a \n{{- /* why */ -}}\n b {{ -1 }}", "ab -1"),
        ("{{ .Mode | upper | quote }}", "\"BACKUP\""),
        (r#"{{ .Backup.Name }} {{ .Backup.Name | default "none" }}"#, "to-be none"),
        ("{{ .Parameters.trap }}", "{{ .Mode }}"),
    ] {
        assert_eq!(rendered(template).as_deref(), Ok(expected), "{template}");
    }
}

#[test]
fn refuses_what_go_would_swallow() {
    for (template, expected) in [
        ("{{ .Application.metdata.name }}", ".Application.metdata.name has no value"),
        (r#"{{ index .Parameters "no" }}"#, r#"the index ["no"] has no value"#),
        ("{{ default .No .Nor }}", ".No has no value"),
        ("{{ if .Mode }}{{ .No }}{{ end }}", ".No has no value"),
        ("{{ .Backup.Nmae }}", ".Backup.Nmae has no value"),
        ("{{ .Parameters }}", "cannot be printed"),
        ("{{ .Mode ", "not closed"),
        ("{{ (.Mode }}", "not closed"),
        ("{{ .Mode) }}", "without a `(`"),
        ("{{ if .Mode }}", "no `end`"),
        ("{{ end }}", "without an `if`"),
        ("{{ if .No }}{{ range .Mode }}{{ end }}", "`range` is not supported"),
        ("{{ $x := 1 }}", "`$` is not supported"),
        ("{{ .Mode .Mode }}", "expected one value"),
        (&format!("{{{{ {} }}}}", "(".repeat(100_000)), "too deeply"),
        (&"{{ if 1 }}".repeat(10_000), "too deeply"),
    ] {
        let error = rendered(template).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_error_names_its_field_and_keys_stay_as_they_are() {
    let template = json!({"{{ .Key }}": 1, "env": [{"value": "{{ .No }}"}]});
    let error = render(&template, &json!({})).unwrap_err().to_string();
    assert_eq!(error, "spec.template.env[0].value: .No has no value");
    let partly = render_partly(&template, &json!({}));
    assert_eq!(partly, json!({"{{ .Key }}": 1, "env": [{"value": null}]}));
}

proptest! {
    #![proptest_config(tenantry_testbed::seeded())]

    #[test]
    fn no_text_panics(text in r#"(\{\{|\}\}|if|else|end|default|\.Mode|[ "`()|é\\-]|/\*){0,16}"#) {
        let _ = rendered(&text);
    }
}

#[test]
fn a_tenant_s_text_stays_text_where_the_kubelet_expands_variables() {
    let values = json!({
        "Application": {"note": "$(SECRET) $$", "rest": "(SECRET)"},
        "Parameters": {"own": "$(HOME)"},
    });
    for (template, expected) in [
        ("$(HOME) {{ .Application.note }}", "$(HOME) $$(SECRET) $$$$"),
        ("{{ .Application.note | lower | quote }}", "\"$$(secret) $$$$\""),
        ("${{ .Application.rest }} ${{ .Application.note }}", "$$(SECRET) $$$$(SECRET) $$$$"),
        (r#"{{ .Parameters.own }} {{ .Application.no | default "$(HOME)" }}"#, "$(HOME) $(HOME)"),
        (r#"{{ if eq .Application.note "$(SECRET) $$" }}equal{{ end }}"#, "equal"),
    ] {
        let container = |text| json!({"command": [text], "args": [text], "env": [{"value": text}]});
        let pod = |text| json!({"spec": {"initContainers": [container(text)]}});
        assert_eq!(render(&pod(template), &values), Ok(pod(expected)));
    }
    let annotation = render(&json!({"annotations": {"value": "{{ .Application.note }}"}}), &values);
    assert_eq!(annotation, Ok(json!({"annotations": {"value": "$(SECRET) $$"}})));
}
