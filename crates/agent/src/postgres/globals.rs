//! Roles and a database's own properties: how a backup stores them, and the SQL that brings them back.
//!
//! They follow `pg_dump`'s archive as JSON. `pg_restore` never reads past the archive's last block,
//! so the object remains a dump that it accepts.

use std::fmt::Write;

use serde::Deserialize;

use crate::archive::Tail;
use crate::error::Error;

/// Prints [`Globals`] for the database in the psql variable `name`.
pub(super) const QUERY: &str = include_str!("globals.sql");
pub(super) const MAX_TRAILER_BYTES: usize = 16 << 20;
/// The format's version follows it, then a newline and the JSON. SQL text has no NUL.
const MARKER: &[u8] = b"\0\0\ntenantry-postgresql-globals ";
const VERSION: &[u8] = b"1\n";
/// Settings whose value is a list of names, each of which `SET` takes as a value of its own.
const LIST_SETTINGS: [&str; 4] =
    ["search_path", "temp_tablespaces", "local_preload_libraries", "session_preload_libraries"];

#[derive(Debug, Default, Deserialize)]
pub(super) struct Globals {
    roles: Vec<Role>,
    memberships: Vec<Membership>,
    /// None if the server has no database of that name.
    pub database: Option<Properties>,
}

#[derive(Debug, Deserialize)]
struct Role {
    name: String,
    attributes: Vec<Attribute>,
    connection_limit: i32,
    /// The hash. Only a superuser can read it.
    password: Option<String>,
    valid_until: Option<String>,
    settings: Vec<Setting>,
}

#[derive(Debug, Deserialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
enum Attribute {
    Superuser,
    NoInherit,
    CreateRole,
    CreateDb,
    Login,
    Replication,
    BypassRls,
}

#[derive(Debug, Deserialize)]
struct Membership {
    role: String,
    member: String,
    admin: bool,
    /// These two came with PostgreSQL 16.
    inherit: Option<bool>,
    set: Option<bool>,
}

#[derive(Debug, Deserialize)]
struct Setting {
    /// None for every role.
    role: Option<String>,
    name: String,
    value: String,
}

#[derive(Debug, Deserialize)]
pub(super) struct Properties {
    owner: String,
    encoding: String,
    collate: String,
    ctype: String,
    locale_provider: Option<String>,
    locale: Option<String>,
    icu_rules: Option<String>,
    pub tablespace: Option<String>,
    connection_limit: i32,
    pub is_template: bool,
    comment: Option<String>,
    /// None for the default privileges.
    grants: Option<Vec<Grant>>,
    settings: Vec<Setting>,
}

#[derive(Debug, Deserialize)]
struct Grant {
    grantor: String,
    /// None for `PUBLIC`.
    grantee: Option<String>,
    privilege: Privilege,
    grantable: bool,
}

#[derive(Debug, Deserialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
enum Privilege {
    Connect,
    Create,
    Temporary,
}

pub(super) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub(super) fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// What follows the archive, given what [`QUERY`] has printed.
pub(super) fn trailer(json: &str) -> Result<Vec<u8>, Error> {
    let trailer = [MARKER, VERSION, json.as_bytes()].concat();
    if trailer.len() > MAX_TRAILER_BYTES {
        return Err(Error::Settings(
            "the server's roles take more than the limit of 16 MiB".to_owned(),
        ));
    }
    Ok(trailer)
}

/// The length of the archive, and what follows it. A plain `pg_dump` has nothing there.
pub(super) fn split(tail: &Tail) -> Result<(u64, Option<Globals>), Error> {
    let Some(start) = tail.bytes().windows(MARKER.len()).rposition(|window| window == MARKER)
    else {
        return Ok((tail.total, None));
    };
    let trailer = &tail.bytes()[start..];
    let json = trailer[MARKER.len()..].strip_prefix(VERSION).ok_or_else(|| {
        Error::Incomplete("its roles are cut off, or in the format of a newer tenantry".to_owned())
    })?;
    let globals = serde_json::from_slice(json)
        .map_err(|_| Error::Incomplete("its list of roles is cut off or damaged".to_owned()))?;
    Ok((tail.total - trailer.len() as u64, Some(globals)))
}

impl Globals {
    /// The names of the roles that the server lacks.
    pub(super) fn missing_roles(&self, server: &Self) -> Vec<&str> {
        let present: std::collections::HashSet<_> =
            server.roles.iter().map(|role| &role.name).collect();
        let missing = self.roles.iter().filter(|role| !present.contains(&role.name));
        missing.map(|role| role.name.as_str()).collect()
    }

    /// Creates these roles, with their memberships. Other roles are not changed: they belong to the
    /// whole server, and their passwords must go on matching their Secrets.
    pub(super) fn create_roles(&self, names: &[&str]) -> String {
        let names: std::collections::HashSet<&str> = names.iter().copied().collect();
        let roles = || self.roles.iter().filter(|role| names.contains(&*role.name));
        let is_new = |membership: &&Membership| {
            names.contains(&*membership.role) || names.contains(&*membership.member)
        };
        let memberships = self.memberships.iter().filter(is_new).map(Membership::grant);
        let settings = roles().flat_map(|role| {
            let name = identifier(&role.name);
            role.settings
                .iter()
                .map(move |setting| format!("ALTER ROLE {name} {};\n", setting.clause()))
        });
        roles().map(Role::create).chain(memberships).chain(settings).collect()
    }
}

impl Role {
    fn create(&self) -> String {
        let mut sql = format!(
            "CREATE ROLE {} CONNECTION LIMIT {}",
            identifier(&self.name),
            self.connection_limit
        );
        for attribute in &self.attributes {
            let _ = write!(sql, " {attribute}");
        }
        for (keyword, value) in [("PASSWORD", &self.password), ("VALID UNTIL", &self.valid_until)] {
            if let Some(value) = value {
                let _ = write!(sql, " {keyword} {}", literal(value));
            }
        }
        sql + ";\n"
    }
}

impl Membership {
    fn grant(&self) -> String {
        let options = match (self.admin, self.inherit.zip(self.set)) {
            (admin, Some((inherit, set))) => {
                format!(" WITH ADMIN {admin}, INHERIT {inherit}, SET {set}")
            }
            (true, None) => " WITH ADMIN OPTION".to_owned(),
            (false, None) => String::new(),
        };
        format!("GRANT {} TO {}{options};\n", identifier(&self.role), identifier(&self.member))
    }
}

impl Setting {
    fn clause(&self) -> String {
        let is_list = LIST_SETTINGS.contains(&self.name.to_lowercase().as_str());
        let values = if is_list { list_items(&self.value) } else { vec![self.value.clone()] };
        let values: Vec<_> = values.iter().map(|value| literal(value)).collect();
        format!("SET {} TO {}", identifier(&self.name), values.join(", "))
    }
}

/// Splits a list such as `"$user", public`.
fn list_items(list: &str) -> Vec<String> {
    let (mut items, mut item, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut chars = list.chars().peekable();
    while let Some(char) = chars.next() {
        match char {
            '"' if is_quoted && chars.next_if_eq(&'"').is_some() => item.push('"'),
            '"' => is_quoted = !is_quoted,
            ',' if !is_quoted => items.push(std::mem::take(&mut item)),
            ' ' if !is_quoted => {}
            _ => item.push(char),
        }
    }
    items.push(item);
    items
}

impl Properties {
    /// Creates an empty database with the owner, locale and privileges. The privileges come before
    /// the data, so that nobody can read a half-restored database who could not read the real one.
    pub(super) fn create(&self, name: &str) -> String {
        let (name, owner) = (identifier(name), identifier(&self.owner));
        let mut sql = format!("CREATE DATABASE {name} TEMPLATE template0 OWNER {owner}");
        let provider = match self.locale_provider.as_deref() {
            Some("i") => Some(("icu", "ICU_LOCALE")),
            Some("b") => Some(("builtin", "BUILTIN_LOCALE")),
            Some(_) => Some(("libc", "LOCALE")),
            None => None,
        };
        let options = [
            Some(("ENCODING", &*self.encoding)),
            Some(("LC_COLLATE", &self.collate)),
            Some(("LC_CTYPE", &self.ctype)),
            provider.map(|(provider, _)| ("LOCALE_PROVIDER", provider)),
            provider.map(|(_, keyword)| keyword).zip(self.locale.as_deref()),
            self.icu_rules.as_deref().map(|rules| ("ICU_RULES", rules)),
            self.tablespace.as_deref().map(|tablespace| ("TABLESPACE", tablespace)),
        ];
        for (keyword, value) in options.into_iter().flatten() {
            let _ = write!(sql, " {keyword} {}", literal(value));
        }
        sql += ";\n";

        let Some(grants) = &self.grants else { return sql };
        let _ = writeln!(sql, "REVOKE ALL ON DATABASE {name} FROM PUBLIC, {owner};");
        for Grant { grantor, grantee, privilege, grantable } in grants {
            let grantee = grantee.as_deref().map_or_else(|| "PUBLIC".to_owned(), identifier);
            let option = if *grantable { " WITH GRANT OPTION" } else { "" };
            let _ = writeln!(
                sql,
                "SET ROLE {}; GRANT {privilege} ON DATABASE {name} TO {grantee}{option}; RESET ROLE;",
                identifier(grantor)
            );
        }
        sql
    }

    /// The rest, which could get in the way of loading the data: a setting may make it read-only.
    pub(super) fn configure(&self, name: &str) -> String {
        let name = identifier(name);
        let mut sql = format!(
            "ALTER DATABASE {name} CONNECTION LIMIT {} IS_TEMPLATE {};\n",
            self.connection_limit, self.is_template
        );
        if let Some(comment) = &self.comment {
            let _ = writeln!(sql, "COMMENT ON DATABASE {name} IS {};", literal(comment));
        }
        for setting in &self.settings {
            let role = setting.role.as_deref().map(|role| format!("ROLE {} IN ", identifier(role)));
            let _ = writeln!(
                sql,
                "ALTER {}DATABASE {name} {};",
                role.unwrap_or_default(),
                setting.clause()
            );
        }
        sql
    }
}
