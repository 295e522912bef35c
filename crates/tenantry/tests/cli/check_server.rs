//! `check --prometheus`: what it says, what it asks, and what it makes of a server in trouble.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{
    Authority, BucketGauges, MetricsStore, Process, Reply, Request, StandIn, programs, reference,
    sandbox, wait,
};

use crate::check::{Repository, each};
use crate::check_cases::{LOADED, live_file, prometheus, report_on, serious};

/// The real server, but for the requests that `intercept` answers.
fn proxy(
    store: &MetricsStore,
    intercept: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> Result<StandIn> {
    let url = store.url.clone();
    StandIn::start(None, move |request| {
        intercept(request).unwrap_or_else(|| request.forward(&url, &request.path))
    })
}

fn mentions(request: &Request, word: &str) -> bool {
    request.path.contains(word) || String::from_utf8_lossy(&request.body).contains(word)
}

#[test]
fn a_finding_says_when_and_what_instead_and_a_replay_has_a_timeline() {
    let Some(store) = prometheus() else { return };
    let repository = Repository::of(&[
        ("a.yaml", &live_file("vanished-metric-1/broken.yaml")),
        ("b.yaml", &live_file("flapping-1/broken.yaml")),
        ("c.yaml", "rules: [{alert: High, expr: lk_lvl > 4}]"),
    ]);
    let run = repository.run(&format!("check . --prometheus {}", store.url));
    assert_eq!((run.code, run.stderr.as_str()), (Some(1), ""));
    for expected in [
        "`render_queue_length` vanished 3d ago, at 20",
        " UTC, when `render_queue_waiting_jobs` appeared",
        "= fix: render_queue_waiting_jobs > 200",
        "the nearest that exists is `sluice_water_metres`",
        "72 times within a day; with `keep_firing_for: 15m` it would not have",
        "Replayed over the last 7d: 1 of 3 alerts would have fired.\n  ···································",
        "SensorUnreadable: 72 times, for 7h 12m in all",
        "The server is Prometheus 3, with 7d of history.",
    ] {
        assert!(run.stdout.contains(expected), "{expected}\n{}", run.stdout);
    }
    let recent =
        repository.report(&format!("check b.yaml --prometheus {} --history 1h", store.url));
    assert_eq!((&recent["findings"], &recent["replays"][0]["times"]), (&json!([]), &json!(0)));
}

#[test]
fn a_fix_is_exact_and_none_is_offered_that_changes_what_the_alert_is_about() {
    let Some(store) = prometheus() else { return };
    for (expr, fix) in [
        ("dock_permit_expiry_seconds < 14", Some("dock_permit_expiry_seconds < 1209600")),
        (
            "rate(yard_jobs_total{status='failed'}[5m]) > 1",
            Some("rate(yard_jobs_total{status=\"error\"}[5m]) > 1"),
        ),
        ("rate(slipway_retries_total[5m]) > 5", None),
        ("tank_fill_ratio > 0.9 and on (instance) sluice_open_ratio > 0.1", None),
    ] {
        let rules = json!({"rules": [{"alert": "A", "expr": expr}]}).to_string();
        let report = report_on(&rules, &format!("--prometheus {}", store.url));
        assert_eq!(each(&report["findings"], "fix"), json!([fix]), "{report:#}");
    }
}

#[test]
fn a_template_function_that_is_newer_than_the_server_is_an_error() {
    let Some(store) = prometheus() else { return };
    let rules = "rules: [{alert: A, expr: tank_fill_ratio > 0.9, annotations: {at: '{{ now }}'}}]";
    assert_eq!(report_on(rules, "--fail-on-skipped")["findings"], json!([]));
    let report = report_on(rules, &format!("--prometheus {}", store.url));
    assert_eq!(
        serious(&report, "", "message"),
        ["A cannot be loaded: there is no function `now` before Prometheus 3.6"]
    );
}

#[test]
fn without_a_path_the_loaded_rules_are_checked_and_with_one_what_is_not_loaded_is_found()
-> Result<()> {
    let Some(store) = prometheus() else { return Ok(()) };
    let flags = format!("--prometheus {}", store.url);
    let repository = Repository::of(&[("unrelated.yaml", crate::check::FAULTY)]);
    wait::for_value(["unknown-metric", "failing-evaluation"], || {
        let report = repository.report(&format!("check {flags}"));
        assert_eq!(report["coverage"]["silenced"], 1);
        let own =
            items(&report["findings"]).filter(|finding| finding["file"] == "loaded from rules.yml");
        Ok(own.map(|finding| text(&finding["check"]).to_owned()).collect::<Vec<_>>())
    })?;

    let edited = LOADED.replace("temperture", "temperature")
        + "  - {alert: New, expr: kiln_door_open > 0}\n";
    let report = report_on(&edited, &flags);
    let unloaded = items(&report["findings"]).filter(|finding| finding["check"] == "not-loaded");
    let unloaded: Vec<_> =
        unloaded.map(|finding| [text(&finding["subject"]), text(&finding["severity"])]).collect();
    assert_eq!(unloaded, [["Misspelt", "advice"], ["New", "warning"]]);
    Ok(())
}

#[test]
fn a_snapshot_gives_the_same_findings_and_says_what_it_cannot_judge() -> Result<()> {
    let Some(store) = prometheus() else { return Ok(()) };
    let repository = Repository::of(&[
        ("more.yaml", &live_file("more/rules.yaml")),
        ("sound.yaml", &live_file("sound/rules.yaml")),
    ]);
    for paths in [". ", ""] {
        let live = repository
            .report(&format!("check {paths}--prometheus {} --save-snapshot facts.json", store.url));
        let offline = repository.report(&format!("check {paths}--snapshot facts.json"));
        assert!(serious(&live, "", "check").len() > 1);
        for part in ["/findings", "/replays", "/coverage/skipped", "/coverage/rules"] {
            assert_eq!(live.pointer(part), offline.pointer(part), "{part}");
        }
    }
    // The fill ratio alone has 20,000 samples.
    let snapshot = std::fs::read_to_string(repository.0.path().join("facts.json"))?;
    assert!(snapshot.len() < 50_000 && !snapshot.contains(&store.url), "{}", snapshot.len());

    repository.write("new.yaml", "rules: [{alert: Slip, expr: tank_fil_ratio > 0.9}, {alert: Other, expr: tank_fill_ratio > 0.7}]");
    let report = repository.report("check new.yaml --snapshot facts.json");
    assert_eq!(
        (serious(&report, "", "subject"), &report["coverage"]["rules"]),
        (vec!["Slip"], &json!(0))
    );
    assert!(text(&report["coverage"]["skipped"][1]["reason"]).contains("save it again"));

    for (content, complaint) in [
        (snapshot.replace("\"snapshot_version\":1", "\"snapshot_version\":2"), "of version 2"),
        (snapshot[..900].to_owned(), "is not a snapshot"),
    ] {
        repository.write("other.json", content);
        let run = repository.run("check new.yaml --snapshot other.json");
        assert!(run.code == Some(2) && run.stderr.contains(complaint), "{}", run.stderr);
    }
    let down = repository.run(&format!(
        "check . --prometheus http://127.0.0.1:{} --save-snapshot facts.json",
        sandbox::port()?
    ));
    assert!(
        down.code == Some(2) && down.stderr.contains("no snapshot was saved"),
        "{}",
        down.stderr
    );
    assert_eq!(std::fs::read_to_string(repository.0.path().join("facts.json"))?, snapshot);
    Ok(())
}

#[test]
fn a_server_in_trouble_leaves_its_rules_not_checked() -> Result<()> {
    let Some(store) = prometheus() else { return Ok(()) };
    let repository = Repository::of(&[("a.yaml", &live_file("misspelt-metric-1/broken.yaml"))]);
    let partial = json!({"status": "success", "isPartial": true, "data": {"resultType": "vector", "result": []}});
    let overloaded = json!({"status": "error", "errorType": "422", "error": "timeout exceeded while fetching data"});
    let throttled = Reply::new(429, "").with_header("retry-after", "3600");
    for (word, reply, reason) in [
        ("api", Reply::new(503, "down"), "503"),
        ("api", Reply::new(401, "who?"), "refused the credentials"),
        ("api", Reply::new(200, "<html>Log in</html>"), "not an answer"),
        ("kiln", Reply::Hang, "did not answer within"),
        ("kiln", Reply::new(200, partial.to_string()), "a part of its data"),
        ("kiln", Reply::new(422, overloaded.to_string()), "timeout exceeded"),
        ("kiln", throttled, "limiting the rate"),
        ("__name__", Reply::new(500, "oops"), "oops"),
        ("metadata", Reply::new(502, "oops"), "oops"),
    ] {
        let timeout = if matches!(reply, Reply::Hang) { "2s" } else { "60s" };
        let server = proxy(store, move |request| mentions(request, word).then(|| reply.clone()))?;
        let run = repository.run(&format!(
            "check a.yaml --prometheus {} --prometheus-timeout {timeout}",
            server.url()
        ));
        assert!(
            run.code == Some(2)
                && run.stdout.contains(reason)
                && run.stdout.contains("0 errors, 0 warnings"),
            "{reason}: {}",
            run.stdout
        );
    }
    // Thanos and others serve only some paths.
    let server = proxy(store, |request| {
        ["status/", "rules", "metadata"]
            .iter()
            .any(|path| request.path.contains(path))
            .then(|| Reply::new(404, ""))
    })?;
    assert_eq!(
        repository.run(&format!("check a.yaml --prometheus {}", server.url())).code,
        Some(1)
    );
    Ok(())
}

#[test]
fn a_young_server_proves_nothing_unless_a_short_history_is_accepted() -> Result<()> {
    let gauges = BucketGauges::start()?;
    let store = MetricsStore::prometheus(&[gauges.address()])?;
    store.until_returns("up offset 6s")?;
    let (rules, flags) =
        ("rules: [{alert: A, expr: absent_minded > 1}]", format!("--prometheus {}", store.url));
    let report = report_on(rules, &flags);
    assert_eq!((&report["findings"], &report["coverage"]["rules"]), (&json!([]), &json!(0)));
    assert!(text(&report["coverage"]["skipped"][0]["reason"]).contains("of history"));
    assert_eq!(
        serious(&report_on(rules, &format!("{flags} --history 5s")), "", "check"),
        ["unknown-metric"]
    );
    Ok(())
}

#[test]
fn a_server_that_receives_nothing_does_not_make_every_metric_vanish() -> Result<()> {
    let Some([promtool, _]) = programs::promtools_or_skip() else { return Ok(()) };
    for (silence, checked, said) in
        [(30, 1, "That history ends 30m"), (180, 0, "has received no samples for 3h")]
    {
        let (folder, now) = (sandbox::folder("stale")?, jiff::Timestamp::now().as_second());
        let samples = ["up", "queue_length"].map(|metric| {
            let minutes = (silence..2000).rev();
            minutes
                .map(|ago| format!("{metric} 1 {}\n", now - 60 * ago))
                .collect::<Vec<_>>()
                .concat()
        });
        std::fs::write(folder.join("past"), samples.concat() + "# EOF\n")?;
        MetricsStore::import(&promtool, &folder, "past")?;
        let store = MetricsStore::prometheus_in(
            &promtool.with_file_name("prometheus"),
            &folder,
            &json!({}),
            &[],
        )?;
        let report = report_on(
            "rules: [{alert: A, expr: queue_length > 5}]",
            &format!("--prometheus {}", store.url),
        );
        assert_eq!(
            (&report["findings"], &report["coverage"]["rules"]),
            (&json!([]), &json!(checked))
        );
        assert!(report["coverage"].to_string().contains(said), "{report:#}");
    }
    Ok(())
}

#[test]
fn a_metric_with_too_many_series_to_fetch_is_asked_about_by_selector() -> Result<()> {
    let samples: Vec<_> =
        (0..6000).map(|number| format!("seat_load{{pod=\"p{number}\"}} 1\n")).collect();
    let exporter = StandIn::start(None, move |_| {
        Reply::new(200, samples.concat()).with_header("content-type", "text/plain; version=0.0.4")
    })?;
    let store = MetricsStore::prometheus(&[exporter.address()])?;
    store.until_returns("count(seat_load offset 6s)")?;
    let rules = [
        ("There", "pod='p5999'"),
        ("AlsoThere", "pod='p0'"),
        ("Value", "pod='p6000'"),
        ("Label", "pod_name='p1'"),
    ];
    let rules = rules.map(
        |(name, matcher)| json!({"alert": name, "expr": format!("seat_load{{{matcher}}} > 5")}),
    );
    let report = report_on(
        &json!({"rules": rules}).to_string(),
        &format!("--prometheus {} --history 5s", store.url),
    );
    assert_eq!(serious(&report, "", "subject"), ["Value", "Label"]);
    assert!(
        report["coverage"]["rules"] == 4
            && report["coverage"]["notes"].to_string().contains("too many series")
    );
    Ok(())
}

#[test]
fn it_only_reads_asks_nothing_twice_and_keeps_to_its_limits() -> Result<()> {
    let Some(store) = prometheus() else { return Ok(()) };
    let (url, [running, most]) =
        (store.url.clone(), [(); 2].map(|()| Arc::new(AtomicUsize::new(0))));
    let (peak, refusals) = (Arc::clone(&most), Mutex::new(None));
    let server = StandIn::start(None, move |request| {
        // The first replay is refused, and so is whatever is sent again within the second.
        if mentions(request, "%3E+100") {
            let first = *refusals.lock().expect("a lock").get_or_insert_with(Instant::now);
            if first.elapsed() < Duration::from_secs(1) {
                return Reply::new(429, "").with_header("retry-after", "1");
            }
        }
        peak.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        let reply = request.forward(&url, &request.path);
        running.fetch_sub(1, Ordering::SeqCst);
        reply
    })?;
    let rules: Value = (100..130).map(|limit| json!({"alert": "A", "expr": format!("rate(ticket_calls_total[5m]) > {limit}")})).collect();
    let report = report_on(
        &json!({"rules": rules}).to_string(),
        &format!("--prometheus {} --prometheus-concurrency 2", server.url()),
    );
    assert_eq!(report["coverage"]["rules"], 30);
    assert!(most.load(Ordering::SeqCst) <= 2);

    let requests = server.requests();
    let distinct: BTreeSet<_> =
        requests.iter().map(|request| (&request.path, &request.body)).collect();
    assert_eq!(requests.len(), distinct.len() + 1, "only the refused request is repeated");
    assert!(distinct.len() < 30 + 12, "{}", distinct.len());
    assert!(requests.iter().all(|request| request.method == "GET"
        || ["/api/v1/query", "/api/v1/query_range"].contains(&&*request.path)));

    let failing = proxy(store, |request| mentions(request, "ticket").then(|| Reply::new(503, "")))?;
    let flags = format!("--prometheus {} --prometheus-concurrency 1", failing.url());
    report_on(&json!({"rules": rules}).to_string(), &flags);
    let refused = failing.requests().iter().filter(|request| mentions(request, "ticket")).count();
    assert_eq!(refused, 12, "a failing server is left alone");
    Ok(())
}

#[test]
fn a_history_that_is_too_costly_for_one_query_is_replayed_in_pieces() -> Result<()> {
    let Some(store) = prometheus() else { return Ok(()) };
    let is_first = AtomicUsize::new(0);
    let server = proxy(store, move |request| {
        let refusal = json!({"error": "query processing would load too many samples into memory"});
        (mentions(request, "failed+%3D%3D") && is_first.fetch_add(1, Ordering::SeqCst) == 0)
            .then(|| Reply::new(422, refusal.to_string()))
    })?;
    let report =
        report_on(&live_file("flapping-1/broken.yaml"), &format!("--prometheus {}", server.url()));
    assert_eq!(
        (&report["replays"][0]["times"], &report["replays"][0]["seconds"]),
        (&json!(72), &json!(72 * 6 * 60))
    );
    assert_eq!(
        server.requests().iter().filter(|request| mentions(request, "failed+%3D%3D")).count(),
        9
    );
    Ok(())
}

/// Grafana lets a Viewer GET anything through its proxy, and POST only queries.
#[test]
fn it_works_through_a_data_source_proxy_with_a_token_a_ca_and_a_header() -> Result<()> {
    const PREFIX: &str = "/api/datasources/proxy/uid/metrics";
    let Some(store) = prometheus() else { return Ok(()) };
    let (authority, url) = (Authority::new(&[])?, store.url.clone());
    let grafana = StandIn::start(Some(&authority), move |request| {
        let is_known = request.header("authorization") == Some("Bearer glsa_secret")
            && request.header("x-grafana-org-id") == Some("7");
        match request.path.strip_prefix(PREFIX) {
            Some(path)
                if is_known && (request.method == "GET" || path.starts_with("/api/v1/query")) =>
            {
                request.forward(&url, path)
            }
            _ => Reply::new(401, format!("{:?}", request.headers)),
        }
    })?;
    let repository = Repository::of(&[
        ("a.yaml", &live_file("wrong-job-1/broken.yaml")),
        ("token", "glsa_secret\n"),
    ]);
    let arguments = format!(
        "check a.yaml --prometheus {}{PREFIX} --prometheus-token-file token --prometheus-ca-file {}",
        grafana.url(),
        authority.ca.display()
    );
    let report = repository.report(&format!("{arguments} --prometheus-header X-Grafana-Org-Id:7"));
    assert_eq!(each(&report["findings"], "check"), json!(["unknown-value"]));
    let refused = repository.run(&arguments);
    assert!(refused.code == Some(2) && !(refused.stdout + &refused.stderr).contains("glsa_secret"));
    Ok(())
}

/// Whether the exporter has a metric depends on the machine, so each finding is put to the exporter.
#[test]
fn every_finding_in_the_node_exporters_published_rules_is_true() -> Result<()> {
    let Some((reference, program)) =
        reference().zip(programs::from_debian_or_skip("prometheus-node-exporter"))
    else {
        return Ok(());
    };
    let address = std::net::SocketAddr::from(([127, 0, 0, 1], sandbox::port()?));
    let mut command = Process::command(program, &sandbox::folder("node-exporter")?);
    command.args([&format!("--web.listen-address={address}"), "--no-collector.systemd"]);
    let mut exporter = Process::start("node-exporter", command)?;
    let exposition = exporter
        .until_ready(|| tenantry_testbed::http::get(&format!("http://{address}/metrics"))?.ok())?;
    let config = MetricsStore::scraping("node-exporter", &[address]);
    let store = MetricsStore::prometheus_in(
        &programs::newest("prometheus")?,
        &sandbox::folder("metrics")?,
        &config,
        &[],
    )?;
    store.until_returns("node_load1 offset 10s")?;

    for file in [
        "kube-prometheus/nodeExporter-prometheusRule.yaml",
        "awesome-prometheus-alerts/host-and-hardware/node-exporter.yml",
    ] {
        let rules = std::fs::read_to_string(reference.join("rules").join(file))?;
        let (report, by_text) = (
            report_on(&rules, &format!("--prometheus {} --history 10s", store.url)),
            report_on(&rules, "--engine prometheus"),
        );
        assert!(report["coverage"]["rules"].as_u64() > Some(30), "{report:#}");
        for finding in items(&report["findings"]).filter(|finding| finding["severity"] != "advice")
        {
            let (message, query) = (text(&finding["message"]), text(&finding["query"]));
            eprintln!("{} {} {message}", finding["severity"], finding["check"]);
            let is_true = match text(&finding["check"]) {
                "unknown-metric" => message.split('`').nth(1).is_some_and(|metric| {
                    !exposition.lines().any(|line| line.split(['{', ' ']).next() == Some(metric))
                }),
                "fired-throughout" => {
                    !store.query(&format!("last_over_time(({query})[1m:1s])"))?.is_empty()
                }
                _ => serious(&by_text, "", "message").contains(&message),
            };
            assert!(is_true, "{finding:#}");
        }
    }
    Ok(())
}
