//! Renders each string of a strategy. What Go would swallow or print as `<no value>` is an error.

pub(crate) mod expansion;

mod parse;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;

use serde_json::Value;

use self::parse::{Node, Term};

/// The values under this key stand in for missing ones, but not under `default` or `if`.
pub(crate) const UNGUARDED: &str = "if unguarded";

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{field}: {cause}")]
pub(crate) struct TemplateError {
    field: String,
    cause: String,
}

pub(crate) fn render(template: &Value, values: &Value) -> Result<Value, TemplateError> {
    // Only the class's parameters, which an administrator writes, may refer to a variable.
    let escaped = LazyCell::new(|| {
        let mut escaped = expansion::escape_all(values);
        escaped["Parameters"] = values["Parameters"].clone();
        escaped
    });
    walk(template, "spec.template", &|field, text| {
        let escaped = expansion::is_expanded(field).then(|| &*escaped);
        string(text, values, escaped)
            .map_err(|cause| TemplateError { field: field.to_owned(), cause })
    })
}

/// For a reader of a few fields that knows only some of the values: what fails becomes null.
pub(crate) fn render_partly(template: &Value, values: &Value) -> Value {
    walk(template, "", &|_, text| Ok(string(text, values, None).unwrap_or_default()))
        .unwrap_or_default()
}

type Each<'a> = &'a dyn Fn(&str, &str) -> Result<Value, TemplateError>;

fn walk(value: &Value, field: &str, each: Each<'_>) -> Result<Value, TemplateError> {
    match value {
        Value::String(text) => each(field, text),
        Value::Array(items) => (items.iter().enumerate())
            .map(|(index, item)| walk(item, &format!("{field}[{index}]"), each))
            .collect(),
        Value::Object(fields) => (fields.iter())
            .map(|(key, item)| Ok((key.clone(), walk(item, &format!("{field}.{key}"), each)?)))
            .collect(),
        other => Ok(other.clone()),
    }
}

/// `escaped` is printed in the place of `values`, in a field that the kubelet expands.
fn string(template: &str, values: &Value, escaped: Option<&Value>) -> Result<Value, String> {
    let mut output = String::new();
    print(&parse::parse(template)?, values, escaped, &mut output).map_err(|fault| match fault {
        Fault::Missing(what) => format!("{what} has no value"),
        Fault::Other(cause) => cause,
    })?;
    Ok(output.into())
}

enum Fault {
    /// Legal under `default` and `if`.
    Missing(String),
    Other(String),
}

fn print(
    nodes: &[Node<'_>],
    values: &Value,
    escaped: Option<&Value>,
    output: &mut String,
) -> Result<(), Fault> {
    for node in nodes {
        match node {
            Node::Text(text) => output.push_str(text),
            Node::Print(term) => match escaped {
                Some(escaped) => {
                    expansion::append(output, &printed(&evaluate(term, escaped, false)?)?);
                }
                None => output.push_str(&printed(&evaluate(term, values, false)?)?),
            },
            Node::If(condition, then, otherwise) => {
                let holds = is_true(&evaluate(condition, values, true)?);
                print(if holds { then } else { otherwise }, values, escaped, output)?;
            }
        }
    }
    Ok(())
}

fn evaluate(term: &Term<'_>, values: &Value, may_be_missing: bool) -> Result<Value, Fault> {
    let result = match term {
        Term::Literal(value) => Ok(value.clone()),
        Term::Path(path) => {
            let keys = || path.split('.').filter(|key| !key.is_empty());
            let found = match keys().fold(values, |value, key| &value[key]) {
                Value::Null if !may_be_missing => {
                    keys().fold(&values[UNGUARDED], |value, key| &value[key])
                }
                found => found,
            };
            present(found, || (*path).to_owned())
        }
        Term::Call("default", arguments) => match arguments.as_slice() {
            [fallback, given] => match evaluate(given, values, true)? {
                given if is_true(&given) => Ok(given),
                _ => evaluate(fallback, values, may_be_missing),
            },
            _ => Err(Fault::Other("default takes two values".to_owned())),
        },
        Term::Call(function, arguments) => {
            let arguments =
                arguments.iter().map(|argument| evaluate(argument, values, may_be_missing));
            call(function, &arguments.collect::<Result<Vec<_>, _>>()?)
        }
    };
    match result {
        Err(Fault::Missing(_)) if may_be_missing => Ok(Value::Null),
        other => other,
    }
}

fn call(function: &str, arguments: &[Value]) -> Result<Value, Fault> {
    Ok(match (function, arguments) {
        ("index", [whole, keys @ ..]) => {
            let found = keys.iter().fold(whole, |value, key| match key.as_u64() {
                Some(index) => &value[usize::try_from(index).unwrap_or(usize::MAX)],
                None => &value[key.as_str().unwrap_or_default()],
            });
            present(found, || format!("the index {}", Value::from(keys)))?
        }
        ("eq", [first, others @ ..]) if !others.is_empty() => others.contains(first).into(),
        ("ne", [first, second]) => (first != second).into(),
        ("not", [value]) => (!is_true(value)).into(),
        ("and" | "or", [others @ .., last]) => {
            others.iter().find(|value| is_true(value) == (function == "or")).unwrap_or(last).clone()
        }
        ("quote", [value]) => Value::from(printed(value)?).to_string().into(),
        ("lower", [value]) => printed(value)?.to_lowercase().into(),
        ("upper", [value]) => printed(value)?.to_uppercase().into(),
        _ => return Err(Fault::Other(format!("{function} has the wrong number of values"))),
    })
}

fn present(value: &Value, name: impl Fn() -> String) -> Result<Value, Fault> {
    if value.is_null() { Err(Fault::Missing(name())) } else { Ok(value.clone()) }
}

fn printed(value: &Value) -> Result<String, Fault> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Null => Err(Fault::Missing("an expression".to_owned())),
        _ => Err(Fault::Other("a map or a list cannot be printed".to_owned())),
    }
}

fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(holds) => *holds,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}
