//! The kubelet replaces `$(NAME)` in a container's `env` values, `command` and `args` with that
//! variable, which may hold a Secret. It turns `$$` into `$`.

use serde_json::Value;

/// Whether a field, such as `spec.containers[0].env[1].value`, is one of those.
pub(crate) fn is_expanded(field: &str) -> bool {
    let (list, is_value) = field.strip_suffix(".value").map_or((field, false), |list| (list, true));
    let name = list.strip_suffix(']').and_then(|list| list.rsplit_once('[')?.0.rsplit('.').next());
    matches!((name, is_value), (Some("env"), true) | (Some("command" | "args"), false))
}

/// What to write there for the container to get this text.
pub(crate) fn escape(text: &str) -> String {
    text.replace('$', "$$")
}

/// [`escape`] for every string in a value.
pub(crate) fn escape_all(value: &Value) -> Value {
    match value {
        Value::String(text) => escape(text).into(),
        Value::Array(items) => items.iter().map(escape_all).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), escape_all(field))).collect()
        }
        other => other.clone(),
    }
}

/// Appends escaped text, so that it does not combine with a lone `$` before it.
pub(crate) fn append(output: &mut String, text: &str) {
    let dollars = output.bytes().rev().take_while(|&byte| byte == b'$').count();
    if dollars % 2 == 1 && text.starts_with(['$', '(']) {
        output.push('$');
    }
    output.push_str(text);
}
