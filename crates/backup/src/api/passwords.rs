//! Takes passwords out of objects of any kind. No schema marks them, so they are known by the name
//! of their field, or by the text around them. In doubt, a field goes.

use serde_json::Value;

const SECRET_WORDS: [&str; 10] = [
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "accesskey",
    "apikey",
    "privatekey",
    "credential",
];
/// A field whose name ends in one of these says where a password is.
const REFERENCE_ENDINGS: [&str; 11] = [
    "name",
    "ref",
    "file",
    "path",
    "keykey",
    "idkey",
    "existingsecret",
    "credentialssecret",
    "passwordsecret",
    "tlssecret",
    "pullsecrets",
];
/// What comes before a password in a script, a connection string or a configuration file.
const TEXT_MARKERS: [&str; 9] = [
    "password",
    "passwd",
    "passphrase",
    "requirepass",
    "identified by",
    "pwd=",
    "secret=",
    "token=",
    "private key",
];

/// How far to look.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Search {
    /// Fields by their names, and URLs. For what a restore reads, which holds no scripts.
    Fields,
    /// Free text too.
    FieldsAndText,
}

/// Whether a field, variable or parameter of this name holds a password.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = letters(name);
    let is_secret = SECRET_WORDS.iter().any(|word| name.contains(word)) || name.ends_with("pass");
    is_secret && !is_reference_name(&name)
}

/// Removes them, and adds the JSON pointer of each to `removed`. `pointer` is that of `value`.
pub(crate) fn remove(value: &mut Value, pointer: &str, search: Search, removed: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                remove(item, &format!("{pointer}/{index}"), search, removed);
            }
        }
        Value::Object(fields) => {
            // As in `env`, where `name` says what `value` is.
            let variable = fields.get("name").and_then(Value::as_str).map(str::to_owned);
            fields.retain(|field, value| {
                let pointer = format!("{pointer}/{}", field.replace('~', "~0").replace('/', "~1"));
                let name = variable.as_deref().filter(|_| field == "value").unwrap_or(field);
                let is_secret = holds_password(name, value, search);
                if is_secret {
                    removed.push(pointer);
                } else {
                    remove(value, &pointer, search, removed);
                }
                !is_secret
            });
        }
        _ => {}
    }
}

fn holds_password(name: &str, value: &Value, search: Search) -> bool {
    match value {
        Value::Null | Value::Bool(_) => false,
        Value::Number(_) => is_secret_name(name),
        Value::String(text) => {
            let name_only = name == "key" || is_reference_name(&letters(name));
            let in_text = || TEXT_MARKERS.iter().any(|marker| text.to_lowercase().contains(marker));
            is_secret_name(name)
                || has_password_in_url(text)
                || (search == Search::FieldsAndText && !name_only && in_text())
        }
        // A list of arguments goes whole: the password may be the one after `--password`.
        Value::Array(items) => {
            items.iter().any(|item| !item.is_object() && holds_password(name, item, search))
        }
        Value::Object(fields) => {
            is_secret_name(name)
                && !fields.keys().any(|field| is_reference_name(&letters(field)))
                && fields.values().any(Value::is_string)
        }
    }
}

fn has_password_in_url(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let url = rest.split(char::is_whitespace).next().unwrap_or_default();
        url.split_once('@').is_some_and(|(userinfo, _)| userinfo.contains(':'))
    })
}

fn is_reference_name(letters: &str) -> bool {
    REFERENCE_ENDINGS.iter().any(|ending| letters.ends_with(ending))
}

fn letters(name: &str) -> String {
    name.to_lowercase().replace(|character: char| !character.is_ascii_alphanumeric(), "")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn passwords_go_and_references_to_them_stay() {
        let references = json!({
            "annotations": {"tenantry.io/password-secret": "db", "tenantry.io/tls-secret": "tls"},
            "automountServiceAccountToken": false,
            "env": [{"name": "PGPASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}],
            "s3CredentialsSecret": {"name": "creds", "secretAccessKeyKey": "AWS_SECRET_ACCESS_KEY"},
            "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}],
            "uri": "blobstore://@s3.example.org/shop/db",
        });
        let (mut kept, mut removed) = (references.clone(), Vec::new());
        remove(&mut kept, "", Search::FieldsAndText, &mut removed);
        assert_eq!((kept, removed), (references, Vec::<String>::new()));

        for (mut object, pointer) in [
            (
                json!({"users": {"app": {"password": "hunter2", "replication": true}}}),
                "/users/app/password",
            ),
            (json!({"backup": {"s3SecretKey": "hunter2"}}), "/backup/s3SecretKey"),
            (json!({"a/resticPassword": 2}), "/a~1resticPassword"),
            (json!({"passwords": {"root": "hunter2"}}), "/passwords"),
            (json!({"env": [{"name": "MYSQL_PWD", "value": "hunter2"}]}), "/env/0/value"),
            (
                json!({"env": [{"name": "DB", "value": "postgres://app:hunter2@db/shop"}]}),
                "/env/0/value",
            ),
            (json!({"args": ["--requirepass", "hunter2"]}), "/args"),
            (json!({"init": "CREATE USER app PASSWORD 'hunter2'"}), "/init"),
        ] {
            let mut removed = Vec::new();
            remove(&mut object, "", Search::FieldsAndText, &mut removed);
            assert_eq!(removed, [pointer]);
            assert!(object.pointer(pointer).is_none() && !object.to_string().contains("hunter2"));
        }
    }
}
