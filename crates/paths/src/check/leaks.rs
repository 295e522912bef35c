//! Connections between tenants, as findings.

use tenantry_findings::{Check, Finding, Place, Report, Severity, check};
use tenantry_reach::{Cluster, Isolation, Leak, Tenancy, Verdict};

use super::places::Places;

pub(super) static TENANT_LEAK: Check = check!("tenant-leak", Unprotected);

/// A thousand tenants without policies are a million pairs. The rest are counted in one finding.
const MAX_FINDINGS: usize = 1000;

pub(super) fn check(
    cluster: &Cluster,
    tenancy: &Tenancy,
    places: &Places<'_>,
    report: &mut Report,
) {
    let isolation = Isolation::new(cluster, tenancy);
    let whole = || Place::Named("isolation".to_owned());
    report.count_checked("tenants", isolation.tenant_count());
    isolation.gaps().into_iter().for_each(|gap| report.skip(whole(), gap));

    let mut leaks = isolation.leaks();
    report.findings.extend(leaks.by_ref().take(MAX_FINDINGS).map(|leak| finding(&leak, places)));
    let (count, worst) = leaks.fold((0, Severity::Warning), |(count, worst), leak| {
        (count + 1, worst.max(severity(&leak)))
    });
    if count > 0 {
        let message = format!(
            "{count} more pairs of tenants are not apart; `tenantry reach --isolation` groups them by cause"
        );
        report.findings.push(Finding::new(
            &TENANT_LEAK,
            worst,
            whole(),
            &format!("{count} more pairs"),
            message,
        ));
    }
}

fn severity(leak: &Leak<'_>) -> Severity {
    if leak.verdict == Verdict::Allow { Severity::Error } else { Severity::Warning }
}

fn finding(leak: &Leak<'_>, places: &Places<'_>) -> Finding {
    let Leak { from, to, ports, through, .. } = leak;
    let rule =
        through.first().and_then(|passage| passage.ingress.iter().chain(&passage.egress).next());
    let example = through
        .first()
        .map_or(String::new(), |passage| format!(", as from {} to {}", passage.from, passage.to));
    let message = match (leak.verdict, rule) {
        (Verdict::Allow, Some(rule)) => format!(
            "{from} reaches {to} on {}{example}: {}, {}, allows it",
            ports.allow, rule.policy, rule.path
        ),
        (Verdict::Allow, None) => {
            format!("{from} reaches {to} on {}{example}: no policy isolates either", ports.allow)
        }
        _ => format!(
            "{from} may reach {to} on {}{example}: it depends on {}",
            ports.depends,
            ports.depends_on.join(", and on ")
        ),
    };
    let span = places.span(rule.and_then(|rule| rule.policy.location.as_ref()));
    let place = span.clone().map_or_else(|| Place::Named(format!("namespace {to}")), Place::Text);
    // With the ports in it, a baseline does not excuse one more.
    let subject = format!(
        "{from} -> {to} {}",
        if leak.verdict == Verdict::Allow { &ports.allow } else { &ports.depends }
    );
    Finding::new(&TENANT_LEAK, severity(leak), place, &subject, message).in_scope(span.as_ref())
}
