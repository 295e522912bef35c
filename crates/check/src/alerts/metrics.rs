//! The results as metrics. All are absent until the first check has ended.

use tenantry_controller::{Metrics, Series};

use super::results::Results;

pub(super) struct AlertMetrics {
    findings: Series<5>,
    checked: Series<0>,
    not_checked: Series<1>,
    last_answer: Series<0>,
}

impl AlertMetrics {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self {
            findings: metrics.series("alert_findings", ["tenant", "object", "rule", "check", "severity"], "1 for each check that finds fault with a rule. The tenant is empty for the server's own files"),
            checked: metrics.series("alert_rules_checked", [], "Rules that the last check covered in full"),
            not_checked: metrics.series("alert_rules_not_checked", ["tenant"], "Rules that the last check did not cover in full"),
            last_answer: metrics.series("alerts_last_check_timestamp_seconds", [], "When Prometheus last answered for a check"),
        }
    }

    pub(super) fn show(&mut self, results: &Results, answered_at: Option<i64>) {
        let gauge = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        self.findings.show(results.findings.iter().flat_map(|(tenant, findings)| {
            findings.iter().map(|finding| {
                (
                    [
                        tenant.clone(),
                        finding.object.clone(),
                        finding.rule.clone(),
                        finding.check.name.to_owned(),
                        finding.severity.to_string(),
                    ],
                    1,
                )
            })
        }));
        self.checked.show([([], gauge(results.checked))]);
        self.not_checked.show(
            results.not_checked.iter().map(|(tenant, count)| ([tenant.clone()], gauge(*count))),
        );
        if let Some(time) = answered_at {
            self.last_answer.show([([], time)]);
        }
    }
}
