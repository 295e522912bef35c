//! What the last check found, by namespace.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tenantry_findings::{Check, Report, Severity};

use crate::rules::RuleObject;

/// The rules that the server has loaded from no object are under the empty namespace.
#[derive(Debug, Default)]
pub(crate) struct Results {
    /// The most severe first.
    pub findings: BTreeMap<String, Vec<RuleFinding>>,
    /// How many rules were not checked, for every namespace that has any rules.
    pub not_checked: BTreeMap<String, usize>,
    pub checked: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct RuleFinding {
    /// Such as `PrometheusRule shop/queues`.
    pub object: String,
    pub rule: String,
    pub check: &'static Check,
    pub severity: Severity,
    /// May quote the server's series, which are other tenants' too.
    message: String,
    query: Option<String>,
}

impl RuleFinding {
    /// Holds nothing that the server said.
    pub(crate) fn for_tenant(&self) -> String {
        format!("{}: {}[{}]: {}", self.rule, self.severity, self.check.name, self.check.summary())
    }

    /// The rule, severity, check and summary that [`Self::for_tenant`] put into an Event.
    pub(crate) fn read_event(message: &str) -> Option<(&str, Severity, &str, &str)> {
        [Severity::Error, Severity::Warning].into_iter().find_map(|severity| {
            let (rule, rest) = message.rsplit_once(&format!(": {severity}["))?;
            let (check, summary) = rest.split_once("]: ")?;
            Some((rule, severity, check, summary))
        })
    }

    fn identity(&self) -> (&str, &str, &str) {
        (&self.object, &self.rule, self.check.name)
    }
}

impl Results {
    /// What the server showed of a rule earlier stands until the rule can be checked again.
    pub(super) fn new(
        report: &Report,
        objects: &[Arc<RuleObject>],
        earlier: Option<&Self>,
    ) -> Self {
        let namespaces: HashMap<_, _> =
            objects.iter().map(|object| (object.name(), &*object.subject.key.namespace)).collect();
        let namespace_of =
            |object: &str| namespaces.get(object).copied().unwrap_or_default().to_owned();
        let mut not_checked: BTreeMap<_, _> = namespaces
            .values()
            .chain([&""])
            .map(|namespace| ((*namespace).to_owned(), 0))
            .collect();
        for entry in &report.coverage.skipped {
            *not_checked.entry(namespace_of(entry.place.file())).or_default() += 1;
        }

        let found = report.findings.iter().map(|finding| RuleFinding {
            object: finding.place.file().to_owned(),
            rule: finding.subject.clone(),
            check: finding.check,
            severity: finding.severity,
            message: finding.message.clone(),
            query: finding.query.clone(),
        });
        let earlier = earlier.iter().flat_map(|earlier| &earlier.findings).flat_map(
            |(namespace, findings)| findings.iter().map(move |finding| (namespace, finding)),
        );
        let held = earlier.filter(|(namespace, finding)| {
            let is_unlisted = namespace.is_empty() && !report.coverage.has_server;
            is_unlisted
                || (finding.query.is_some()
                    && report
                        .coverage
                        .skipped_rules
                        .contains(&(finding.object.clone(), finding.rule.clone())))
        });
        let mut all: Vec<_> = found.chain(held.map(|(_, finding)| finding.clone())).collect();
        all.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        let (mut findings, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for finding in all.iter().filter(|finding| seen.insert(finding.identity())) {
            findings.entry(namespace_of(&finding.object)).or_default().push(finding.clone());
        }
        Self {
            findings,
            not_checked,
            checked: report.coverage.checked.get("rules").copied().unwrap_or(0),
        }
    }

    pub(crate) fn findings_in(&self, namespace: &str) -> &[RuleFinding] {
        self.findings.get(namespace).map_or(&[], Vec::as_slice)
    }

    pub(super) fn log_news_since(&self, earlier: Option<&Self>) {
        let known: BTreeSet<_> = earlier
            .iter()
            .flat_map(|earlier| earlier.findings.values().flatten())
            .map(RuleFinding::identity)
            .collect();
        let news = self.findings.values().flatten().filter(|finding| {
            finding.severity > Severity::Advice && !known.contains(&finding.identity())
        });
        for RuleFinding { object, check, message, query, .. } in news {
            tracing::warn!(object, check = check.name, query, "{message}");
        }
    }
}
