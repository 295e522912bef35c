//! The status as HTML: one file for the command line, and the pages that the API serves.
//!
//! It has no script and no style attribute, so its policy can allow one style sheet and nothing else.

mod charts;

use std::sync::LazyLock;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use self::charts::{Timeline, UsageChart};
use crate::status::{ApplicationCells, Overview, Tenant, path_cells};

const STYLE: &str = include_str!("../../templates/page.css");

/// The content security policy.
pub(crate) static POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = BASE64_STANDARD.encode(Sha256::digest(STYLE));
    format!(
        "default-src 'none'; style-src 'sha256-{hash}'; img-src data:; form-action 'self'; base-uri 'none'"
    )
});

#[derive(Template)]
#[template(path = "page.html")]
pub(crate) struct Page<'a> {
    pub title: &'a str,
    /// From this page to the first, such as `../`. `None` in a file.
    pub root: Option<&'a str>,
    pub can_sign_out: bool,
    pub content: Content<'a>,
}

pub(crate) enum Content<'a> {
    /// The table, and every tenant's detail.
    All(&'a Overview),
    Table(&'a Overview),
    Detail(&'a Overview),
    SignIn {
        problem: Option<&'a str>,
    },
    Message(&'a str),
}

impl Page<'_> {
    fn link_to(&self, tenant: &Tenant) -> String {
        match self.root {
            Some(root) => format!("{root}tenants/{}", tenant.tenant),
            None => format!("#{}", tenant.tenant),
        }
    }

    pub(crate) fn html(&self) -> String {
        // Writing to a string does not fail.
        self.render().unwrap_or_default()
    }
}

fn has_backups(tenant: &Tenant) -> bool {
    tenant.applications.iter().any(|application| !application.backups.is_empty())
}

/// One file that needs no other.
pub fn file(overview: &Overview) -> String {
    Page { title: "Tenants", root: None, can_sign_out: false, content: Content::All(overview) }
        .html()
}
