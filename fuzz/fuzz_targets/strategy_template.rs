//! The Go templates in backup strategies. Text without an action comes out as it went in.
#![no_main]

#[allow(dead_code)]
#[path = "../../crates/backup/src/api/template/mod.rs"]
mod template;

use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let values = json!({
        "Mode": "backup",
        "Application": {"spec": {"replicas": 2, "users": ["a", "ü"], "on": true, "none": null}},
        "Parameters": {"empty": ""},
    });
    let rendered = template::render(&json!(text), &values);
    assert!(text.contains("{{") || rendered == Ok(json!(text)));
});
