//! The chart's CRDs, and the reference of their fields.

use std::fmt::Write;

use anyhow::{Context, bail};
use serde_json::Value;
use tenantry_testbed::json::text;
use tenantry_testbed::objects;

use super::markdown::row;

pub(super) struct Crd {
    pub(super) yaml: String,
    value: Value,
}

pub(super) fn split(stream: &str) -> anyhow::Result<Vec<Crd>> {
    let stream = format!("\n{stream}");
    let read = |yaml: &str| {
        let value = objects::from_yaml(yaml)?.pop().context("an empty document")?;
        Ok(Crd { yaml: format!("{}\n", yaml.trim_end()), value })
    };
    stream.split("\n---\n").skip(1).map(read).collect()
}

impl Crd {
    pub(super) fn path_in_chart(&self) -> anyhow::Result<String> {
        let folder = match text(&self.value["spec"]["group"]) {
            "tenantry.io" => "crds",
            "cozystack.io" => "cozystack-crds/meter",
            group if group.ends_with("backups.cozystack.io") => "cozystack-crds/backup",
            group => bail!("no part is known to serve {group}"),
        };
        Ok(format!("charts/tenantry/{folder}/{}.yaml", text(&self.value["metadata"]["name"])))
    }
}

pub(super) fn page(crds: &[Crd]) -> anyhow::Result<String> {
    let mut page = "# Objects and their fields\n\nA field in bold is required.\n".to_owned();
    for Crd { value, .. } in crds {
        let (spec, version) = (&value["spec"], &value["spec"]["versions"][0]);
        let schema = &version["schema"]["openAPIV3Schema"];
        write!(
            page,
            "\n## {}\n\n`{}/{}`, {}. {}\n\n| Field | Type | Meaning |\n|---|---|---|\n",
            text(&spec["names"]["kind"]),
            text(&spec["group"]),
            text(&version["name"]),
            if spec["scope"] == "Cluster" { "cluster-scoped" } else { "namespaced" },
            text(&schema["description"]),
        )?;
        list_fields(schema, "", &mut page);
    }
    Ok(page)
}

fn list_fields(schema: &Value, prefix: &str, page: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        let is_required =
            schema["required"].as_array().is_some_and(|all| all.contains(&name.as_str().into()));
        let shown = if is_required { format!("**`{path}`**") } else { format!("`{path}`") };
        let default =
            field.get("default").map(|value| format!(" Default: `{value}`.")).unwrap_or_default();
        let meaning = format!("{}{default}", text(&field["description"]));
        *page += &row(&[&shown, &type_of(field), meaning.trim()]);
        // Kubernetes documents its own types.
        if name != "conditions" && !name.ends_with("Selector") {
            list_fields(field, &format!("{path}."), page);
            list_fields(&field["items"], &format!("{path}[]."), page);
        }
    }
}

fn type_of(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        let choices = choices.iter().filter_map(Value::as_str).map(|choice| format!("`{choice}`"));
        return choices.collect::<Vec<_>>().join(", ");
    }
    match text(&schema["type"]) {
        "array" => format!("list of {}", type_of(&schema["items"])),
        "object" if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        "" if schema["x-kubernetes-int-or-string"] == true => "integer or string".to_owned(),
        "" => "any".to_owned(),
        "string" if schema["format"] == "date-time" => "time".to_owned(),
        name => name.to_owned(),
    }
}
