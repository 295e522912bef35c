//! Label matchers that an administrator adds to the query, and PromQL's quoting.

use std::fmt::{self, Write};
use std::str::FromStr;

/// Matchers such as `job="s3",cluster=~"eu-.*"`. They are parsed and printed anew, so that no
/// text can end the selector that they go into.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Matchers(Vec<(String, &'static str, String)>);

impl FromStr for Matchers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let mut rest =
            text.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(text).trim();
        let mut matchers = Vec::new();
        while !rest.is_empty() {
            let expected = |what| format!("expected {what} at `{rest}`, as in job=\"s3\"");
            let name_end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let (name, after) = rest.split_at(name_end.unwrap_or(rest.len()));
            if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
                return Err(expected("a label's name"));
            }
            if name == "__name__" {
                return Err("the metrics' names are fixed".to_owned());
            }
            let (operator, after) = (["=~", "!~", "!=", "="].into_iter())
                .find_map(|operator| Some((operator, after.trim_start().strip_prefix(operator)?)))
                .ok_or_else(|| expected("=, !=, =~ or !~"))?;
            let (value, after) =
                split_value(after.trim_start()).ok_or_else(|| expected("a value"))?;
            matchers.push((name.to_owned(), operator, value));
            rest = match after.trim_start() {
                "" => "",
                more => more.strip_prefix(',').ok_or_else(|| expected("a comma"))?.trim_start(),
            };
        }
        Ok(Self(matchers))
    }
}

/// A quoted value, or a bare one up to the next comma, as is left once a shell has taken the quotes.
fn split_value(text: &str) -> Option<(String, &str)> {
    let Some(quote) = text.chars().next().filter(|c| "\"'".contains(*c)) else {
        let (value, rest) = text.split_at(text.find(',').unwrap_or(text.len()));
        let is_plain = !value.trim().is_empty() && !value.trim().contains(['"', '\'', '=', ' ']);
        return is_plain.then(|| (value.trim().to_owned(), rest));
    };
    let mut value = String::new();
    let mut chars = text[1..].chars();
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, chars.as_str())),
            '\\' => match chars.next()? {
                c @ ('\\' | '"' | '\'') => value.push(c),
                // `\.` is an error in PromQL, and can only have been meant for the regex.
                c => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
}

impl FromIterator<Self> for Matchers {
    fn from_iter<I: IntoIterator<Item = Self>>(lists: I) -> Self {
        Self(lists.into_iter().flat_map(|list| list.0).collect())
    }
}

/// Each matcher after a comma, to follow others in a selector.
impl fmt::Display for Matchers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0.iter()).try_for_each(|(name, operator, value)| {
            write!(formatter, ",{name}{operator}{}", quote(value))
        })
    }
}

/// A PromQL string.
pub fn quote(text: &str) -> String {
    // JSON's escapes are a subset of PromQL's.
    serde_json::Value::from(text).to_string()
}

/// A regular expression that matches exactly these names.
pub fn any_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut pattern = String::new();
    for name in names {
        if !pattern.is_empty() {
            pattern.push('|');
        }
        for c in name.chars() {
            let escape = if r"\.+*?()|[]{}^$".contains(c) { "\\" } else { "" };
            let _ = write!(pattern, "{escape}{c}");
        }
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matchers_are_read_as_people_write_them() {
        for (text, printed) in [
            ("", ""),
            ("job=s3", r#",job="s3""#),
            (r#"{ job = "s3", cluster=~'eu-(1|2),x' , }"#, r#",job="s3",cluster=~"eu-(1|2),x""#),
            (r#"a!="",b!~"x\.y",c="x\\.y""#, r#",a!="",b!~"x\\.y",c="x\\.y""#),
            (r#"a="\"} or up{b=\"""#, r#",a="\"} or up{b=\"""#),
        ] {
            assert_eq!(text.parse::<Matchers>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in [
            "job",
            "job=",
            "=x",
            "1a=b",
            r#"a="b"#,
            r#"a="b"} or up"#,
            "a==b",
            "a=b c=d",
            "__name__=up",
        ] {
            assert!(text.parse::<Matchers>().is_err(), "{text}");
        }
    }

    #[test]
    fn names_stay_text_in_the_query() {
        assert_eq!(quote(&any_of(["a.b", r#"c"|d\"#])), r#""a\\.b|c\"\\|d\\\\""#);
    }
}
