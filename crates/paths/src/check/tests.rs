use serde_json::{Value, json};

use super::*;
use crate::samples::{INSIDE, PLATFORM, PUBLIC, input, isolate, spec};

fn declared(spec: &Value) -> String {
    format!("\n{}", json!({"kind": KIND, "metadata": {"name": "backups"}, "spec": spec}))
}

fn check(more: &str, spec: &Value) -> Report {
    let mut report = Report::default();
    files(
        &input(&format!("{PLATFORM}{more}{}", declared(spec))),
        Settings::default(),
        None,
        &mut report,
    );
    report
}

fn found(report: &Report) -> Vec<String> {
    let brief = |it: &Finding| format!("{} {} {}", it.severity, it.check.name, it.subject);
    report.findings.iter().map(brief).collect()
}

fn gaps(report: &Report) -> String {
    let reasons: Vec<_> = report.coverage.skipped.iter().map(|it| it.reason.as_str()).collect();
    reasons.join("\n")
}

#[test]
fn each_tenant_that_is_cut_off_is_one_error_whose_fix_mends_it() {
    let (isolated, spec) = (isolate("a", "") + &isolate("b", ""), spec(&[INSIDE, PUBLIC], false));
    let report = check(&isolated, &spec);
    assert_eq!(found(&report), ["error cut-off a", "error cut-off b"]);
    assert_eq!(report.coverage.checked["paths"], 2);
    assert!(report.findings[0].place.span().unwrap().text().contains(INSIDE));

    let fix = report.findings[0].fix.as_ref().unwrap();
    assert_eq!(found(&check(&format!("{isolated}\n{fix}"), &spec)), ["error cut-off b"]);
}

#[test]
fn what_open_will_mend_is_advice_and_what_it_cannot_is_an_error() {
    let deny = "\n{kind: CiliumNetworkPolicy, metadata: {name: no, namespace: b}, spec: {endpointSelector: {}, egressDeny: [{toEntities: [cluster]}]}}";
    let report = check(&(isolate("a", "") + deny), &spec(&[INSIDE], true));
    assert_eq!(found(&report), ["advice cut-off a", "error cut-off b"]);
    assert!(report.findings[1].message.contains("no allow rule beats a deny"));
    assert_eq!(report.findings[1].fix, None);
}

#[test]
fn a_later_endpoint_that_works_is_enough() {
    let ingress = "{to: [{namespaceSelector: {}, podSelector: {matchLabels: {app: nginx}}}]}";
    let report = check(&isolate("a", ingress), &spec(&[INSIDE, PUBLIC], false));
    assert_eq!((found(&report).len(), report.coverage.checked["paths"]), (0, 2));
}

#[test]
fn what_is_not_evaluated_is_a_warning_and_a_gap() {
    let calico = "\n{apiVersion: projectcalico.org/v3, kind: NetworkPolicy, metadata: {name: p, namespace: a}}";
    let report = check(calico, &spec(&[INSIDE], false));
    assert_eq!(found(&report), ["warning unsure-path a"]);
    assert!(gaps(&report).starts_with("NetworkPolicy a/p is not evaluated"));
}

#[test]
fn an_endpoint_that_leads_nowhere_is_never_counted_as_checked() {
    let typo = "https://s4.root.svc:8333";
    let report = check("", &spec(&[typo], false));
    assert_eq!(found(&report), ["error unknown-endpoint backups"]);
    assert!(report.findings[0].message.contains("nearest: svc/root/s3"));
    assert!(report.coverage.is_empty());
    let with_another = check("", &spec(&[typo, INSIDE], false));
    assert_eq!(found(&with_another), ["warning unknown-endpoint backups"]);
}

#[test]
fn a_tenant_s_claim_and_a_void_policy_are_reported() {
    let claim =
        "\n{kind: Service, metadata: {name: x, namespace: a}, spec: {externalIPs: [198.51.100.1]}}";
    let void =
        "\n{kind: NetworkPolicy, metadata: {name: p, namespace: a}, spec: {policyTypes: [egress]}}";
    let report = check(&format!("{claim}{void}"), &spec(&[PUBLIC], false));
    assert_eq!(found(&report), ["warning claimed-endpoint backups", "warning flawed-policy a/p"]);
    assert!(report.findings[1].place.span().unwrap().text().starts_with("{policyTypes"));
}

#[test]
fn a_misspelt_field_is_an_error_and_a_password_is_not_repeated() {
    for (endpoint, expected) in [
        (json!({"url": PUBLIC, "namespce": "root"}), "unknown field `namespce`"),
        (json!({"url": "https://me:hunter2@s3.example.org"}), "no user or password"),
    ] {
        let spec = json!({"consumers": {"namespaces": ["a"]}, "endpoints": [endpoint]});
        let report = check("", &spec);
        assert_eq!(found(&report), ["error invalid-shared-service backups"]);
        let message = &report.findings[0].message;
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_service_that_is_not_valid_yaml_is_an_error() {
    let found_in = |text: &str| {
        let mut report = Report::default();
        files(&input(text), Settings::default(), None, &mut report);
        found(&report)
    };
    let service = found_in("kind: SharedService\nspec: [");
    assert_eq!(service, ["error invalid-shared-service platform.yaml"]);
    assert!(found_in("kind: ConfigMap\ndata: [").is_empty());
}

#[test]
fn consumers_that_could_not_be_judged_are_gaps() {
    let mut spec = spec(&[INSIDE], false);
    spec["consumers"]["namespaces"] = json!(["gone"]);
    let report = check(&isolate("undeclared", ""), &spec);
    let gaps = gaps(&report);
    assert!(gaps.contains("not there: gone") && gaps.ends_with("labels: undeclared"), "{gaps}");
}

#[test]
fn without_a_service_only_the_policies_are_checked_and_the_coverage_says_so() {
    let mut report = Report::default();
    files(
        &input(&format!("{PLATFORM}{}", isolate("a", ""))),
        Settings::default(),
        None,
        &mut report,
    );
    assert!(report.findings.is_empty());
    assert_eq!(report.coverage.checked, [("paths", 0), ("policies", 1)].into());
    assert!(report.coverage.notes[0].contains("no SharedService"));
}

#[test]
fn a_path_goes_through_a_gateway_whose_routes_no_tenant_can_steer() {
    let route = |namespace: &str| {
        format!(
            "\n{{kind: HTTPRoute, metadata: {{name: s3, namespace: {namespace}}}, spec: {{parentRefs: [{{name: edge, namespace: root}}], hostnames: [store.example.org], rules: [{{backendRefs: [{{name: s3, port: 8333}}]}}]}}}}"
        )
    };
    let gateway = "
{kind: Gateway, metadata: {name: edge, namespace: root}, spec: {listeners: [{name: web, port: 443, protocol: HTTPS, allowedRoutes: {namespaces: {from: All}}}]}}
{kind: Pod, metadata: {name: edge, namespace: root, labels: {gateway.networking.k8s.io/gateway-name: edge}}}";
    let mut spec = spec(&[PUBLIC], false);
    spec["endpoints"][0]["url"] = json!("https://store.example.org");
    let report = check(&[gateway, &route("root"), &route("b"), &isolate("a", "")].concat(), &spec);
    assert_eq!(found(&report), ["warning claimed-endpoint backups", "error cut-off a"]);
    assert!(report.findings[1].fix.as_ref().unwrap().contains("gateway-name: edge"));
}
