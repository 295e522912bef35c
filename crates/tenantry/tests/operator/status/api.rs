//! Who sees what over HTTP, and the limits.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tenantry_testbed::http::{Client, Response};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{Authority, ControlPlane, Operator, Process, objects, wait};

use super::{platform, rule, serve, serve_with_usage, status_json, verdict, verdicts};
use crate::bed;

fn get(url: &str, token: &str) -> Result<Response> {
    let bearer = format!("Bearer {token}");
    let headers = Vec::from_iter((!token.is_empty()).then_some(("Authorization", &*bearer)));
    Client::plain().send("GET", url, &headers, &[])
}

fn get_json(url: &str, token: &str) -> Result<Value> {
    Ok(serde_json::from_str(&get(url, token)?.ok()?)?)
}

fn provider(plane: &ControlPlane) -> Result<String> {
    plane.account_with("provider", &Operator::role("tenant-view")?)?;
    plane.token_of("kube-system/provider")
}

/// Fails on a field that the schema lacks, too.
fn conforms(value: &Value, schema: &Value, description: &Value) -> Result<()> {
    if let Some(name) = schema["$ref"].as_str() {
        return conforms(
            value,
            description.pointer(&name[1..]).context("no such schema")?,
            description,
        );
    }
    let own = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    ensure!(
        schema["type"] == own || items(&schema["type"]).any(|it| it == own),
        "{value} is no {schema}"
    );
    ensure!(
        schema["enum"].as_array().is_none_or(|all| all.contains(value)),
        "{value} is no {schema}"
    );
    for name in items(&schema["required"]).filter(|_| value.is_object()) {
        ensure!(value.get(text(name)).is_some(), "{value} lacks {name}");
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        let schema = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
        conforms(field, schema, description).with_context(|| name.clone())?;
    }
    items(value).try_for_each(|item| conforms(item, &schema["items"], description))
}

#[test]
fn every_route_with_no_token_a_wrong_one_and_another_tenant_s() -> Result<()> {
    let plane = platform()?;
    plane.api.create(&rule("shut/alerts", "Never", "up > 1 < 0"))?;
    let (_operator, url, _) = serve_with_usage(&plane)?;
    let (own, other) = (plane.token_of("shut/user")?, plane.token_of("open/user")?);
    let description = get_json(&format!("{url}/api/v1/openapi.json"), "")?;
    let described = description["paths"].as_object().context("no paths")?;
    let routes = described.keys().map(String::as_str).filter(|route| !route.contains("openapi"));
    let statements = ["by=workload", "format=csv", "format=focus", "format=html", "format=table"]
        .map(|query| format!("/api/v1/tenants/{{namespace}}/usage?{query}"));

    for route in
        routes.chain(["/", "/tenants/{namespace}"]).chain(statements.iter().map(String::as_str))
    {
        let at = |namespace: &str| format!("{url}{}", route.replace("{namespace}", namespace));
        for token in ["", "wrong", &own[..own.len() - 8]] {
            assert_eq!(get(&at("shut"), token)?.status, 401, "{route}");
        }
        let theirs = get(&at("shut"), &other)?;
        if route.contains("{namespace}") {
            assert_eq!(theirs.status, 403, "{route}");
            for absent in ["absent", "Not_A_Name", "shut%2F..%2Fopen"] {
                let answer = get(&at(absent), &other)?;
                assert_eq!((answer.status, &answer.body), (403, &theirs.body), "{route} {absent}");
            }
        }
        assert!(!theirs.body.contains("shut"), "{route}: {}", theirs.body);

        let answer = get(&at("shut"), &own)?.ok()?;
        assert!(answer.contains("shut"), "{route}: {answer}");
        for secret in ["hidden-store", "bare", "orders", "77777", "127.0.0.1", "usage.db"] {
            assert!(!answer.contains(secret), "{route} has {secret}: {answer}");
        }
        let content = &description["paths"][route.split('?').next().unwrap_or_default()]["get"]["responses"]
            ["200"];
        if answer.starts_with('{') {
            let schema = &content["content"]["application/json"]["schema"];
            conforms(&serde_json::from_str(&answer)?, schema, &description)?;
        }
    }

    let provider = provider(&plane)?;
    let all = get_json(&format!("{url}/api/v1/tenants"), &provider)?;
    conforms(&all, &json!({"$ref": "#/components/schemas/Overview"}), &description)?;
    assert_eq!(verdicts(&all), verdicts(&status_json(&plane.kubeconfig, "-A")?));
    for route in ["status", "usage"] {
        assert_eq!(get(&format!("{url}/api/v1/tenants/absent/{route}"), &provider)?.status, 404);
    }

    // The right to one is not the right to the other, and a right that is withdrawn ends at once.
    let role = Operator::role("tenant-view")?;
    plane.api.apply_yaml(&role.replace("[workloads, ", "["))?;
    wait::for_value(403, || Ok(get(&format!("{url}/api/v1/tenants/shut/usage"), &own)?.status))?;
    assert_eq!(get_json(&format!("{url}/api/v1/tenants/shut/status"), &own)?["usage"], Value::Null);
    assert_eq!(
        get_json(&format!("{url}/api/v1/tenants"), &own)?["tenants"][0]["usage"],
        Value::Null
    );
    plane.api.apply_yaml(&role.replace("backups, restorejobs", "restorejobs"))?;
    wait::for_value(403, || Ok(get(&format!("{url}/api/v1/tenants/shut/status"), &own)?.status))?;
    assert_eq!(get_json(&format!("{url}/api/v1/tenants"), &own)?["tenants"], json!([]));
    get_json(&format!("{url}/api/v1/tenants/shut/usage"), &own).map(drop)
}

#[test]
fn a_namespace_that_is_made_again_sees_nothing_of_the_earlier_one() -> Result<()> {
    let mut plane = platform()?;
    let (_operator, url, _) = serve_with_usage(&plane)?;
    let usage = format!("{url}/api/v1/tenants/open/usage?by=workload");
    let earlier = plane.token_of("open/user")?;
    assert_eq!(get_json(&usage, &earlier)?["rows"][0]["workload"], "pod-web");

    plane.start_controller_manager()?;
    let api = &plane.api;
    tenantry_testbed::kubelet::finish_pod(api, "open/web", jiff::Timestamp::now().as_second())?;
    api.delete("Namespace", "open")?;
    wait::until("it is gone", || Ok(api.find("Namespace", "open")?.is_none()))?;
    assert_eq!(get_json(&usage, &provider(&plane)?)?["rows"][0]["workload"], "pod-web");

    api.create(&objects::namespace("open", &json!({})))?;
    plane.tenant_account("open/user", &["tenantry-tenant-view"])?;
    let later = plane.token_of("open/user")?;
    assert_eq!(wait::for_ok(|| get_json(&usage, &later))?["rows"], json!([]));
    let status = get_json(&format!("{url}/api/v1/tenants/open/status"), &later)?;
    assert_eq!((&status["usage"]["rows"], &status["applications"]), (&json!([]), &json!([])));
    wait::for_value(401, || Ok(get(&usage, &earlier)?.status))?;

    api.create(&objects::ready_pod("open/new", "web", &json!({"cpu": "1"})))?;
    let workloads = || {
        Ok(items(&get_json(&usage, &later)?["rows"])
            .map(|row| row["workload"].clone())
            .collect::<Vec<_>>())
    };
    wait::for_value(["pod-new"], workloads)
}

/// A close of any handle on the file would drop every lock that the process has on it.
#[test]
fn reading_leaves_the_writer_s_locks_alone() -> Result<()> {
    let plane = platform()?;
    let (operator, url, ledger) = serve_with_usage(&plane)?;
    let inode = std::os::unix::fs::MetadataExt::ino(&std::fs::metadata(&ledger)?);
    let is_locked =
        || {
            let (process, file) = (format!(" {} ", operator.process.id()), format!(":{inode} "));
            let locks = std::fs::read_to_string("/proc/locks")?;
            anyhow::Ok(locks.lines().any(|lock| {
                lock.contains("POSIX") && lock.contains(&process) && lock.contains(&file)
            }))
        };
    assert!(is_locked()?);
    let (token, mut seconds) = (plane.token_of("open/user")?, BTreeSet::new());
    wait::until("the ledger has gone on", || {
        get(&format!("{url}/tenants/open"), &token)?.ok()?;
        let statement = get_json(&format!("{url}/api/v1/tenants/open/usage"), &token)?;
        assert!(is_locked()? && statement["gaps"] == json!([]), "{statement}");
        seconds.insert(statement["recorded"]["to"].to_string());
        Ok(seconds.len() > 2)
    })?;

    // It is the command's statement.
    let march = tenantry_testbed::workspace_root().join("examples/usage");
    let files = ["ledger=march.db", "prices=prices.yaml"]
        .map(|it| format!("--{}", it.replace('=', &format!("={}/", march.display()))));
    let (_reader, url) = serve(&plane, &[&files[0], &files[1]])?;
    let mut command = Process::command(bed::binary(), &march);
    command
        .args(["usage", "--tenant=tenant-acme", "--month=2026-03", "--format=json"])
        .args(&files);
    let served =
        get(&format!("{url}/api/v1/tenants/tenant-acme/usage?month=2026-03"), &provider(&plane)?)?;
    assert_eq!(served.ok()?, Process::output(&mut command)?);
    Ok(())
}

#[test]
fn requests_have_limits_and_one_tenant_cannot_use_up_another_s() -> Result<()> {
    let mut plane = platform()?;
    let (operator, url) = serve(&plane, &[])?;
    let (open, bare) = (plane.token_of("open/user")?, plane.token_of("bare/user")?);
    let at = |rest: &str| format!("{url}/api/v1/tenants/{rest}");
    for (rest, status, words) in [
        ("open/usage", 404, "without a ledger"),
        ("open/usage?month=March", 400, "month March: expected a month"),
        ("open/usage?month=1969-12", 400, "before 1970"),
        ("open/usage?mnoth=2026-03", 400, "unknown field `mnoth`"),
        ("open/usage?format=pdf", 400, "expected json"),
        (&format!("open/usage?zone={}", "x".repeat(3000)), 414, "too long"),
        ("open/secrets", 404, "no such route"),
    ] {
        let answer = get(&at(rest), &open)?;
        assert!(answer.status == status && answer.body.contains(words), "{rest}: {}", answer.body);
    }
    let client = Client::plain();
    for method in ["POST", "PUT", "PATCH", "DELETE"] {
        assert_eq!(client.send(method, &at("open/status"), &[], b"{}")?.status, 405);
    }
    assert_eq!(client.send("POST", &format!("{url}/login"), &[], &vec![b'x'; 20_000])?.status, 413);
    let form = [
        ("Content-Type", "application/x-www-form-urlencoded"),
        ("Origin", "https://other.example"),
    ];
    assert_eq!(
        client
            .send("POST", &format!("{url}/login"), &form, format!("token={open}").as_bytes())?
            .status,
        403
    );
    client
        .send("GET", &format!("{url}/tenants/open"), &[("X-Forwarded-Access-Token", &open)], &[])?
        .ok()?;

    get(&at("bare/status"), &bare)?.ok()?;
    for token in [&*open, "wrong"] {
        // At once, as a busy machine answers too slowly for one client to reach the limit.
        let is_refused =
            |_| get(&at("bare/status"), token).is_ok_and(|answer| answer.status == 429);
        let are_refused = std::thread::scope(|scope| {
            let threads = [(); 200].map(|()| scope.spawn(|| (0..3).any(is_refused)));
            threads.map(|thread| thread.join().expect("no panic"))
        });
        assert!(are_refused.contains(&true));
        get(&at("bare/status"), &bare)?.ok()?;
    }

    // Without an answer from Kubernetes nobody is let in, and nobody is told that their token is bad.
    plane.api_server.kill();
    let answer = get(&at("bare/status"), &bare)?;
    assert!(answer.status == 503 && !answer.body.contains("127.0.0.1"), "{}", answer.body);
    assert!(operator.metric("tenantry_status_requests_total", &[r#"result="failed""#])? > 0.0);
    assert!(!operator.process.log().contains(&bare));
    Ok(())
}

#[test]
fn a_standby_serves_too_and_an_open_address_needs_a_certificate() -> Result<()> {
    let (plane, authority) = (platform()?, Authority::new(&[])?);
    let tls = [("cert", &authority.certificate), ("key", &authority.key)]
        .map(|(flag, file)| format!("--api-tls-{flag}={}", file.display()));
    let arguments = [
        "--enable=meter",
        "--leader-elect",
        "--leader-elect-lease=default/tenantry",
        &tls[0],
        &tls[1],
    ];
    let replicas = [serve(&plane, &arguments)?, serve(&plane, &arguments)?];
    let leaders = || {
        replicas
            .iter()
            .map(|(replica, _)| replica.metric("tenantry_leader", &[]))
            .sum::<Result<f64>>()
    };
    wait::for_value(1.0, leaders)?;
    let (client, bearer) =
        (Client::trusting(&authority.ca)?, format!("Bearer {}", plane.token_of("open/user")?));
    for (_, url) in &replicas {
        let url = format!("{}/api/v1/tenants/open/status", url.replace("http:", "https:"));
        let answer = client.send("GET", &url, &[("Authorization", &bearer)], &[])?.ok()?;
        assert_eq!(verdict(&serde_json::from_str(&answer)?), "open ok");
    }

    let mut exposed = Operator::spawn(
        bed::binary(),
        &plane.kubeconfig,
        &["--enable=api", "--api-bind-address=:0"],
        &[],
    )?;
    assert_eq!(exposed.process.until_exit()?.code(), Some(2));
    assert!(exposed.process.log().contains("--plain-http"));
    Ok(())
}
