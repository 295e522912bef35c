//! The text as a rule file, which may be an unrendered chart, and as an alert's Go templates.
#![no_main]

use serde_json::json;
use tenantry_findings::Report;
use tenantry_manifests::Input;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let rule = json!({
        "alert": "Down",
        "expr": "sum by (job) (up) == 0",
        "labels": {"note": text},
        "annotations": {"summary": text},
    });
    let mut input = Input::from_text("rules.yaml", text);
    input.add_text("rule.json", json!({"groups": [{"name": "g", "rules": [rule]}]}).to_string());
    tenantry_alerts::check(&input, &Default::default(), None, &mut Report::default());
});
