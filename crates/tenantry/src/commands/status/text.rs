//! What `tenantry status` prints for a terminal.

use jiff::Timestamp;
use tenantry_server::status::{ApplicationCells, Overview, Reason, Tenant, Usage, path_cells};

use crate::table::{printable, table};

/// Below the table, the worst reason of this many tenants.
const MAX_EXPLAINED: usize = 20;

pub(super) fn overview(overview: &Overview) -> String {
    let mut sections = Vec::new();
    let row = |tenant: &Tenant| {
        let mut own = [tenant.tenant.clone(), tenant.state.to_string()]
            .into_iter()
            .chain(tenant.cells(overview.at).map(|cell| cell.text));
        std::array::from_fn::<_, 9, _>(|_| own.next().unwrap_or_default())
    };
    if overview.tenants.is_empty() {
        sections.push(
            "No namespace was found with an application, a Plan, a Backup or usage.\n".to_owned(),
        );
    } else {
        let titles = ["Tenant", "State"].iter().chain(&Tenant::COLUMNS);
        let titles: Vec<_> = titles.map(|title| title.to_uppercase()).collect();
        let titles = std::array::from_fn(|column| titles[column].as_str());
        sections.push(table(titles, overview.tenants.iter().map(row)));
    }
    let worst = overview.tenants.iter().filter_map(|tenant| {
        let mut own = tenant.reasons.iter().filter(|reason| !overview.unread.contains(reason));
        let (worst, more) = (own.next()?, own.count());
        let more = if more > 0 { format!(" And {more} more.") } else { String::new() };
        Some(lines(&[
            format!("{}: {}{more}", tenant.tenant, worst.message),
            format!("  {}", worst.advice),
        ]))
    });
    sections.push(worst.take(MAX_EXPLAINED).collect());
    sections.push(overview.unread.iter().map(explained).collect());
    if !overview.tenants.is_empty() {
        sections
            .push(format!("{}. `tenantry status -n TENANT` has the detail.\n", overview.counts()));
    }
    joined(sections)
}

pub(super) fn detail(tenant: &Tenant, now: Timestamp) -> String {
    let mut sections = vec![
        format!("{} is {}\n", tenant.tenant, tenant.state),
        tenant.reasons.iter().map(explained).collect(),
    ];
    if !tenant.applications.is_empty() {
        let rows = tenant.applications.iter().map(|application| {
            let ApplicationCells { protection, plans, backup_age, last_drill } =
                ApplicationCells::of(application, now);
            [application.application.clone(), protection.text, plans, backup_age, last_drill.text]
        });
        sections
            .push(table(["APPLICATION", "PROTECTION", "PLANS", "BACKUP AGE", "LAST DRILL"], rows));
    }
    if !tenant.paths.is_empty() {
        let rows = tenant.paths.iter().map(|path| {
            let [policy, probe] = path_cells(path);
            [path.service.clone(), policy.text, probe.text]
        });
        sections.push(table(["SHARED SERVICE", "NETWORK POLICY", "PROBE"], rows));
    }
    if let Some(rules) = &tenant.alerts {
        let findings = rules.findings.iter().map(|fault| {
            format!("  {}[{}] in {}: {}", fault.severity, fault.check, fault.object, fault.message)
        });
        let counts = format!(
            "Alert rules whose text was checked: {}. Findings: {}.",
            rules.rules_checked,
            rules.findings.len()
        );
        sections.push(lines(&[counts].into_iter().chain(findings).collect::<Vec<_>>()));
    }
    sections.extend(
        tenant
            .metering
            .workloads
            .filter(|&count| count > 0)
            .map(|count| format!("Workloads: {count}\n")),
    );
    sections.extend(tenant.usage.as_ref().map(|usage| month(tenant, usage)));
    joined(sections)
}

fn month(tenant: &Tenant, Usage { month, summary }: &Usage) -> String {
    let rows = summary.rows.iter().map(|row| {
        let correction =
            row.correction.as_ref().map_or(String::new(), |month| format!(" (corrects {month})"));
        [
            format!("{}{correction}", row.resource),
            row.quantity.clone().unwrap_or("unknown".to_owned()),
            row.unit.to_owned(),
            row.cost.clone().unwrap_or("-".to_owned()),
        ]
    });
    let rows = if summary.rows.is_empty() {
        String::new()
    } else {
        table(["RESOURCE", "QUANTITY", "UNIT", "COST"], rows)
    };
    format!(
        "Usage in {month}: {}\n{rows}{}",
        printable(&tenant.month_text()),
        lines(&summary.caveats)
    )
}

fn explained(reason: &Reason) -> String {
    let more = reason.detail.iter().chain([&reason.advice]).map(|text| format!("  {text}"));
    lines(
        &[format!("{}: {}", reason.state, reason.message)]
            .into_iter()
            .chain(more)
            .collect::<Vec<_>>(),
    )
}

fn lines(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn joined(mut sections: Vec<String>) -> String {
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}
