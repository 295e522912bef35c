//! The checks that exist, and their pages.

use std::fmt::Write;

use tenantry_manifests::nearest;

use crate::Error;

#[derive(Debug, PartialEq, Eq)]
pub struct Check {
    pub name: &'static str,
    pub class: Class,
    /// Markdown: a heading, then a summary of one line, then the rest.
    pub page: &'static str,
}

/// A [`Check`] of this name and [`Class`], with its page from `docs/checks/NAME.md`.
#[macro_export]
macro_rules! check {
    ($name:literal, $class:ident) => {
        $crate::Check {
            name: $name,
            class: $crate::Class::$class,
            page: include_str!(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/../../docs/checks/",
                $name,
                ".md"
            )),
        }
    };
}

impl Check {
    pub fn summary(&self) -> &'static str {
        self.page.lines().skip(1).find(|line| !line.is_empty()).unwrap_or_default()
    }
}

/// What goes wrong for the user.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Class {
    AlwaysFires,
    NeverFires,
    Blind,
    Flapping,
    Template,
    Syntax,
    Convention,
    Policy,
    Unreachable,
    Unprotected,
    Unmeasured,
}

pub struct Catalogue(Vec<&'static Check>);

impl Catalogue {
    pub fn new(checks: impl IntoIterator<Item = &'static Check>) -> Self {
        let mut checks: Vec<_> = checks.into_iter().collect();
        checks.sort_by_key(|check| check.class);
        Self(checks)
    }

    pub fn find(&self, name: &str) -> Result<&'static Check, Error> {
        self.0.iter().copied().find(|check| check.name == name).ok_or_else(|| {
            let advice = match nearest(name, self.0.iter().map(|check| check.name)) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "`tenantry explain` lists them".to_owned(),
            };
            Error::Invalid(format!("there is no check `{}`; {advice}", name.escape_debug()))
        })
    }

    /// A check's page. For a class, or for nothing, a list of checks.
    pub fn explain(&self, topic: Option<&str>) -> Result<String, Error> {
        let width = self.0.iter().map(|check| check.name.len()).max().unwrap_or(0);
        let mut list = String::new();
        let mut heading = None;
        for check in &self.0 {
            if topic.is_none_or(|topic| topic == check.class.to_string()) {
                if heading.replace(check.class) != Some(check.class) {
                    let _ = writeln!(list, "{}", check.class);
                }
                let _ = writeln!(list, "  {:width$}  {}", check.name, check.summary());
            }
        }
        match topic {
            Some(name) if list.is_empty() => Ok(self.find(name)?.page.to_owned()),
            _ => Ok(list),
        }
    }
}
