//! An answer as text.

use std::fmt::{self, Display, Formatter};

use crate::answer::{Answer, Hop, Reason, Ruling};
use crate::model::lists::abridge;
use crate::model::verdict::{Purpose, Verdict};

const INDENT: &str = "                   ";

impl Answer {
    /// One line, as in `deny: a/x -> svc/b/s3 8333/TCP, blocked by egress`.
    pub fn summary(&self) -> String {
        let blockers: Vec<_> = self.blocked_by.iter().map(ToString::to_string).collect();
        let blocked = if blockers.is_empty() {
            String::new()
        } else {
            format!(", blocked by {}", blockers.join(" and "))
        };
        let port = self.port.map_or(String::new(), |port| format!(" {port}"));
        format!("{}: {} -> {}{port}{blocked}", self.verdict, self.from, self.to)
    }

    /// Why the verdict is not `allow`, in one sentence: the first side that blocks, or the unknowns.
    pub fn cause(&self) -> Option<String> {
        match self.verdict {
            Verdict::Allow => return None,
            Verdict::Depends => {
                return Some(format!("it depends on {}", self.depends_on.join(", and on ")));
            }
            Verdict::Deny => {}
        }
        let Some(hop) = self.hops.iter().find(|hop| hop.verdict == Verdict::Deny) else {
            return Some(self.notes.join("; "));
        };
        let (side, ruling, pods) = if hop.egress.verdict >= hop.ingress.verdict {
            ("egress", &hop.egress, &hop.from)
        } else {
            ("ingress", &hop.ingress, &hop.to)
        };
        let what = match hop.purpose {
            Purpose::Dns => "the DNS lookup".to_owned(),
            Purpose::Connection | Purpose::Backend => format!("port {}", hop.port),
        };
        let reasons: Vec<_> = ruling.reasons.iter().map(ToString::to_string).collect();
        let isolating = ruling
            .isolated_by
            .first()
            .filter(|_| ruling.reasons.iter().all(|reason| reason.rule.is_none()));
        let isolating =
            isolating.map_or(String::new(), |policy| format!(", and {policy} isolates it"));
        Some(format!(
            "{what} is blocked on the {side} of {}: {}{isolating}",
            pods[0],
            reasons.join(" or ")
        ))
    }
}

impl Display for Answer {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.summary())?;
        self.depends_on.iter().try_for_each(|unknown| writeln!(f, "  on {unknown}"))?;
        self.hops.iter().try_for_each(|hop| write!(f, "\n{hop}"))?;
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))
    }
}

impl Display for Hop {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let purpose = match self.purpose {
            Purpose::Dns => "DNS lookup",
            Purpose::Connection => "Connection",
            Purpose::Backend => "To the backend",
        };
        write!(f, "{purpose}: {} -> {} {}", abridge(&self.from), abridge(&self.to), self.port)?;
        self.via.iter().try_for_each(|via| write!(f, " (through {via})"))?;
        write!(f, "\n  egress   {}  ingress  {}", self.egress, self.ingress)
    }
}

impl Display for Ruling {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const MAX_POLICIES: usize = 2;
        let reasons: Vec<_> = self.reasons.iter().map(ToString::to_string).collect();
        writeln!(f, "{:<7} {}", self.verdict, reasons.join(&format!("\n{INDENT}or ")))?;
        // Beside an allow rule, the list would only bury the hop that fails.
        if self.verdict != Verdict::Allow {
            for policy in self.isolated_by.iter().take(MAX_POLICIES) {
                writeln!(f, "{INDENT}isolated by {policy}{}", policy.place())?;
            }
            if let Some(more @ 1..) = self.isolated_by.len().checked_sub(MAX_POLICIES) {
                writeln!(f, "{INDENT}and by {more} more")?;
            }
        }
        if let Some(Reason { text, rule: Some(rule) }) = &self.nearest_miss {
            writeln!(f, "{INDENT}nearest miss: {rule}\n{INDENT}  {text}")?;
        }
        Ok(())
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        self.rule.iter().try_for_each(|rule| write!(f, " {rule}"))
    }
}
