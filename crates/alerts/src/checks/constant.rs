//! An alert whose result depends on no data.

use tenantry_findings::{Check, Finding, check};

use crate::quote::quoted;
use crate::subject::{Explanation, Subject};
use crate::verdict::Reason;

pub(super) static CHECK: Check = check!("constant", AlwaysFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.always_fires(&CHECK, |always| {
        let why = match always.reason {
            Reason::NoMetric => "it reads no metric, and any result fires, even 0".to_owned(),
            Reason::AlwaysAbsent(absent) => {
                format!("what {} looks for can never exist", quoted(absent.text()))
            }
            _ => return None,
        };
        Some(Explanation { why, fix: None })
    })
}
