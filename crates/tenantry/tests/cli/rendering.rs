//! `check` and `reach` on repositories as they lie, rendered by the real kubectl and helm.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::workspace_root;

use crate::Run;
use crate::checkout::{Checkout, ORIGIN, admit, fence, workload};

const CHART: &str = "apiVersion: v2\nname: app\nversion: 1.0.0";
const NEVER_FIRES: &str = "count(up) < 1";

fn rows(table: &std::path::Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(table).unwrap_or_default();
    text.lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split('\t').map(str::to_owned).collect())
        .collect()
}

fn findings(report: &Value, fields: [&str; 3]) -> Value {
    report["findings"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|finding| json!(fields.map(|field| &finding[field])))
        .collect()
}

/// A Flux Kustomization of this repository.
fn flux(name: &str, path: &str, more: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}, namespace: flux-system}}\nspec:\n  sourceRef: {{kind: GitRepository, name: flux-system}}\n  path: {path}\n  {more}"
    )
}

fn application(name: &str, source: &str, destination: &str) -> String {
    format!(
        "---\napiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {name}}}\nspec:\n  source: {{{source}}}\n  destination: {{{destination}}}"
    )
}

fn rule(expression: &str) -> String {
    format!(
        "apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nmetadata:\n  name: rules\nspec:\n  groups:\n  - name: main\n    rules:\n    - alert: Gone\n      expr: {expression}"
    )
}

#[test]
fn every_sample_repository_gets_its_verdicts_and_findings_and_stays_as_it_is() -> Result<()> {
    let mut asked = 0;
    for case in fs::read_dir(workspace_root().join("crates/tenantry/tests/cases/repos"))?
        .flatten()
        .filter(|entry| entry.path().is_dir())
    {
        let (folder, name) = (case.path(), case.file_name().display().to_string());
        let checkout =
            Checkout::empty(&format!("https://git.example.invalid/{name}.git"))?.with_programs()?;
        checkout.copy_from(&folder.join("repo"))?;
        checkout.commit()?;
        for row in rows(&folder.join("expected.tsv")) {
            let [from, to, port, protocol, verdicts, _, root, names] = &row[..] else {
                panic!("a short row: {row:?}")
            };
            let answer =
                checkout.json(&format!("reach {from} {to} --port {port}/{protocol} -f {root}"));
            assert!(
                verdicts.split('|').any(|verdict| answer["verdict"] == verdict),
                "{name}: {row:?}: {answer:#}"
            );
            assert!(
                names == "-" || names.split('|').any(|name| answer.to_string().contains(name)),
                "{name}: {row:?}: {answer:#}"
            );
            asked += 1;
        }
        let report = checkout.json("check");
        let found = findings(&report, ["subject", "class", "file"]);
        let found: Vec<_> = found
            .as_array()
            .into_iter()
            .flatten()
            .filter(|finding| finding[1].to_string().contains("-fires"))
            .collect();
        assert_eq!(json!(found), json!(rows(&folder.join("findings.tsv"))), "{name}");
        for unread in rows(&folder.join("unread.txt")) {
            assert!(report["coverage"].to_string().contains(&unread[0]), "{name}: {report:#}");
        }
        assert_eq!(checkout.git("status --porcelain --ignored")?, "", "{name}");
    }
    assert_eq!(asked, 33);
    Ok(())
}

#[test]
fn a_finding_points_to_its_line_in_a_base_a_patch_a_template_and_the_values() -> Result<()> {
    let (sound, faulty) = (rule("up == 0"), rule(NEVER_FIRES));
    let templated = faulty.replace("name: rules", "name: {{ .Release.Name }}");
    let checkout = Checkout::of(&format!(
        "=== a/base/kustomization.yaml\nresources: [rules.yaml]
=== a/base/rules.yaml\n# A comment.\n{faulty}
=== a/one/kustomization.yaml\n{{namePrefix: one-, resources: [../base]}}
=== a/two/kustomization.yaml\n{{namePrefix: two-, resources: [../base]}}
=== b/kustomization.yaml\n{{resources: [rules.yaml], patches: [{{path: patch.yaml}}]}}
=== b/rules.yaml\n{sound}
=== b/patch.yaml\n{faulty}
=== c/Chart.yaml\n{CHART}
=== c/values.yaml\nenabled: true\nexpression: count(down) < 1
=== c/templates/rules.yaml\n{{{{- if .Values.enabled }}}}\n{templated}\n    - alert: Also\n      expr: {{{{ .Values.expression }}}}\n{{{{- end }}}}"
    ))?;
    assert_eq!(
        findings(&checkout.json("check"), ["file", "line", "subject"]),
        json!([
            ["a/base/rules.yaml", 11, "Gone"],
            ["b/patch.yaml", 10, "Gone"],
            ["c/templates/rules.yaml", 11, "Gone"],
            ["c/values.yaml", 2, "Also"]
        ])
    );
    checkout.write(&format!(
        "=== a/base/rules.yaml\n{faulty} # tenantry: ignore impossible-threshold"
    ))?;
    assert_eq!(checkout.json("check a")["coverage"]["silenced"], 1);
    Ok(())
}

#[test]
fn a_comment_in_a_chart_s_values_silences_the_rule_that_is_copied_from_there() -> Result<()> {
    let head = rule("").replace("    - alert: Gone\n      expr: ", "");
    let values = format!("rules:\n- alert: Gone\n  expr: {NEVER_FIRES}");
    let checkout = Checkout::of(&format!(
        "=== Chart.yaml\n{CHART}\n=== values.yaml\n{values}\n=== templates/rules.yaml\n{head}{{{{ toYaml .Values.rules | indent 4 }}}}"
    ))?;
    assert_eq!(
        findings(&checkout.json("check"), ["file", "line", "subject"]),
        json!([["values.yaml", 3, "Gone"]])
    );
    checkout
        .write(&format!("=== values.yaml\n{values}\n  # tenantry: ignore impossible-threshold"))?;
    assert_eq!(checkout.json("check")["findings"], json!([]));
    Ok(())
}

#[test]
fn overlays_for_one_namespace_are_kept_apart_and_paired_by_name() -> Result<()> {
    let app = |name: &str, prod: &str| {
        let base = workload(name);
        format!(
            "=== {name}/base/kustomization.yaml\n{{namespace: {name}, resources: [app.yaml]}}\n=== {name}/base/app.yaml\n{base}
=== {name}/overlays/dev/kustomization.yaml\nresources: [../../base]
=== {name}/overlays/prod/kustomization.yaml\nresources: [../../base, more.yaml]\n=== {name}/overlays/prod/more.yaml\n{prod}\n"
        )
    };
    let checkout =
        Checkout::of(&(app("shop", &fence("shop", "")) + &app("mail", &workload("mail/relay"))))?;
    let answer = checkout.json("reach mail/mail shop/shop:80 -f .");
    assert!(
        answer["depends_on"][0].to_string().contains("(allow in dev; deny in prod)"),
        "{answer:#}"
    );
    for (overlay, verdict) in [("dev", "allow"), ("prod", "deny"), ("shop/overlays/prod", "deny")] {
        assert_eq!(
            checkout.verdict(&format!("mail/mail shop/shop:80 --overlay {overlay}")),
            verdict
        );
    }
    assert_eq!(checkout.verdict("shop/shop mail/mail:80"), "allow");
    // Only one overlay has this pod, so that one is meant.
    assert_eq!(checkout.verdict("mail/relay shop/shop:80"), "deny");
    for (arguments, complaint) in [
        ("--overlay test", "it has mail/overlays/dev,"),
        ("--format lines", "name one of dev, prod"),
    ] {
        let run = checkout.run(&format!("reach --all -f . {arguments}"));
        assert!(run.code == Some(2) && run.stderr.contains(complaint), "{}", run.stderr);
    }
    Ok(())
}

#[test]
fn flux_deploys_itself_and_waits_for_the_settings_that_it_needs() -> Result<()> {
    let cluster = |name: &str, port: &str| {
        let own = flux("flux-system", &format!("./clusters/{name}"), "");
        let apps = flux(
            "apps",
            "./apps",
            "postBuild: {substituteFrom: [{kind: ConfigMap, name: ports}, {kind: Secret, name: none, optional: true}]}",
        );
        let settings = flux("settings", &format!("./settings/{name}"), "");
        format!(
            "=== clusters/{name}/flux-system/kustomization.yaml\nresources: [sync.yaml]\n=== clusters/{name}/flux-system/sync.yaml\n{own}
=== clusters/{name}/all.yaml\n{apps}\n{settings}
=== settings/{name}/kustomization.yaml\n{{namespace: flux-system, configMapGenerator: [{{name: ports, literals: [PORT={port}], options: {{disableNameSuffixHash: true}}}}]}}\n"
        )
    };
    let apps = format!(
        "=== apps/all.yaml\n{}\n{}\n{}",
        workload("shop/db"),
        workload("mail/relay"),
        fence("shop", &admit("mail", "'${PORT}'"))
    );
    let checkout = Checkout::of(&[cluster("east", "80"), cluster("west", "81"), apps].concat())?;
    for (overlay, verdict) in [("east", "allow"), ("clusters/west", "deny")] {
        assert_eq!(
            checkout.verdict(&format!("mail/relay shop/db:80 --overlay {overlay}")),
            verdict
        );
    }
    let run = checkout.run("reach mail/relay shop/db:82 -f .");
    assert_eq!((run.code, run.stderr.as_str()), (Some(1), ""));
    Ok(())
}

#[test]
fn what_flux_does_not_deploy_counts_only_if_it_is_named_but_for_a_namespace() -> Result<()> {
    let by_label =
        "{from: [{namespaceSelector: {matchLabels: {team: post}}}], ports: [{port: 80}]}";
    let checkout = Checkout::plain(&format!(
        "=== cluster/apps.yaml\n{}\n=== apps/db.yaml\n{}\n{}\n=== apps/relay.yaml\n{}\n=== archive/open.yaml\n{}
=== bootstrap/mail.yaml\n{{kind: Namespace, metadata: {{name: mail, labels: {{team: post}}}}}}",
        flux("apps", "./apps", ""),
        workload("shop/db"),
        fence("shop", by_label),
        workload("mail/relay"),
        fence("shop", "{}").replace("fence", "open"),
    ))?;
    assert_eq!(checkout.verdict("mail/relay shop/db:80"), "allow");
    let run = checkout.run("reach mail/relay shop/db:81 -f .");
    assert!(
        run.code == Some(1)
            && run.stderr.contains("Nothing deploys the policies in archive/open.yaml"),
        "{}",
        run.stderr
    );
    assert_eq!(checkout.verdict("mail/relay shop/db:81 -f archive"), "allow");
    Ok(())
}

#[test]
fn a_release_gets_its_values_dependencies_and_post_renderers() -> Result<()> {
    let release = |more: &str| {
        format!(
            "=== cluster/release.yaml\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: db, namespace: flux-system}}\nspec:\n  targetNamespace: shop\n  chart: {{spec: {{chart: charts/app, sourceRef: {{kind: GitRepository, name: flux-system}}}}}}\n  {more}\n"
        )
    };
    let policy = fence("", &admit("mail", "{{ .Values.port }}")).replace("{{{", "{ {{");
    let checkout = Checkout::of(&format!(
        "=== charts/app/Chart.yaml\n{CHART}\ndependencies:\n- {{name: fence, version: 1.0.0, repository: 'file://../fence'}}\n- {{name: cache, version: 1.0.0, repository: 'https://charts.example.invalid', condition: cache.enabled}}
=== charts/app/values.yaml\ncache: {{enabled: false}}
=== charts/app/templates/app.yaml\n{}
=== charts/fence/Chart.yaml\n{}\n=== charts/fence/values.yaml\nport: 1\n=== charts/fence/templates/policy.yaml\n{policy}
=== cluster/others.yaml\n{}\n---\n{{kind: ConfigMap, metadata: {{name: port, namespace: flux-system}}, data: {{values.yaml: 'fence: {{port: 80}}', secret: 'ENC[x]'}}}}",
        workload("{{ .Release.Name }}").replace("{{{", "{ {{").replace("}}}", "}} }"),
        CHART.replace("app", "fence"),
        workload("mail/relay"),
    ))?;
    let from_map = "valuesFrom: [{kind: ConfigMap, name: port}]";
    let patch = "postRenderers: [{kustomize: {patches: [{target: {kind: NetworkPolicy}, patch: '- {op: add, path: /spec/ingress/-, value: {}}'}]}}]";
    for (more, verdict) in [
        ("", "deny"),
        (from_map, "allow"),
        (&format!("{from_map}\n  values: {{fence: {{port: 81}}}}"), "deny"),
        (patch, "allow"),
        ("values: {cache: {enabled: true}}", "depends"),
        ("valuesFrom: [{kind: ConfigMap, name: port, valuesKey: secret}]", "depends"),
        ("valuesFrom: [{kind: Secret, name: elsewhere}]", "depends"),
    ] {
        checkout.write(&release(more))?;
        let answer = checkout.json("reach mail/relay shop/shop-db:80 -f .");
        assert_eq!(answer["verdict"], verdict, "{more}: {answer:#}");
    }
    Ok(())
}

#[test]
fn argo_cd_renders_only_this_repository_and_keeps_its_clusters_apart() -> Result<()> {
    let set = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: tenants}}\nspec:\n  generators: [{{git: {{repoURL: '{ORIGIN}', directories: [{{path: tenants/*}}, {{path: tenants/old, exclude: true}}]}}}}]\n  template:\n    metadata: {{name: '{{{{path.basename}}}}'}}\n    spec: {{source: {{repoURL: '{ORIGIN}', path: '{{{{.path.path}}}}'}}, destination: {{namespace: '{{{{ path.basename }}}}'}}}}"
    );
    let web = workload("web");
    let checkout = Checkout::plain(&format!(
        "=== argo/set.yaml\n{set}\n=== tenants/a/web.yaml\n{web}\n=== tenants/b/web.yaml\n{web}\n=== fence/policy.yaml\n{}",
        fence("", "")
    ))?;
    assert_eq!(checkout.verdict("a/web b/web:80"), "allow");
    let own = "repoURL: 'git@git.example.invalid:fleet', path: fence";
    for (source, destination, verdict) in [
        (own, "namespace: b", "deny"),
        (own, "namespace: b, name: edge", "allow"),
        (&format!("{own}, targetRevision: v1"), "namespace: b", "depends"),
        (
            "repoURL: 'https://git.example.invalid/other.git', path: fence",
            "namespace: b",
            "depends",
        ),
    ] {
        checkout.write(&format!(
            "=== argo/fence.yaml\n{}",
            application("fence", source, destination)
        ))?;
        assert_eq!(checkout.verdict("a/web b/web:80"), verdict, "{source} {destination}");
    }
    Ok(())
}

/// Each way must fence `shop` and open the port 80 in place of the 1 that the chart and the base have.
#[test]
fn every_way_to_set_a_value_reaches_the_policy() -> Result<()> {
    let argo = |source: &str| {
        application("fence", &format!("repoURL: '{ORIGIN}', {source}"), "namespace: shop")
    };
    let release = |chart: &str, more: &str| {
        format!(
            "{{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {{name: r, namespace: shop}}, spec: {{chart: {{spec: {{chart: chart, sourceRef: {{kind: GitRepository, name: flux-system}}, {chart}}}}}, {more}}}}}"
        )
    };
    let patch = "'- {op: replace, path: /spec/ingress/0/ports/0/port, value: 80}'";
    let sources = format!(
        "sources: [{{repoURL: '{ORIGIN}', ref: own}}, {{repoURL: '{ORIGIN}', path: chart, helm: {{valueFiles: [$own/values/80.yaml]}}}}]\n  other:"
    );
    let set = argo("path: chart, helm: {parameters: [{name: port, value: '{{port}}'}]}")
        .replace("kind: Application", "kind: ApplicationSet")
        .replace("spec:", "spec:\n generators: [{matrix: {generators: [{list: {elements: [{a: b}]}}, {list: {elements: [{port: 80}]}}]}}]\n template:\n  metadata: {name: fence}\n  spec:")
        .replace("\n  source", "\n   source")
        .replace("\n  destination", "\n   destination");
    let artifact = "\n---\n{apiVersion: source.extensions.fluxcd.io/v1beta1, kind: ArtifactGenerator, metadata: {name: g}, spec: {sources: [{alias: own, kind: GitRepository, name: flux-system}], artifacts: [{name: flux-system, copy: [{from: '@own/base/**', to: '@artifact/copy/'}]}]}}";
    let patched = format!(
        "targetNamespace: shop\n  patches: [{{target: {{kind: NetworkPolicy}}, patch: {patch}}}]"
    );
    for (file, text) in [
        ("all.yaml", argo("path: chart, helm: {values: 'port: 80'}")),
        ("all.yaml", argo("path: chart, helm: {values: 'port: 2', valuesObject: {port: 80}}")),
        ("all.yaml", argo("path: chart, helm: {valueFiles: [/values/80.yaml, none.yaml], ignoreMissingValueFiles: true}")),
        ("all.yaml", argo("path: chart").replace("source:", &sources)),
        ("all.yaml", argo(&format!("path: base, kustomize: {{patches: [{{target: {{kind: NetworkPolicy}}, patch: {patch}}}]}}"))),
        ("all.yaml", set),
        ("all.yaml", release("valuesFiles: [values/80.yaml]", "")),
        ("all.yaml", release("", "valuesFrom: [{kind: Secret, name: s, valuesKey: k, targetPath: port}]") + "\n---\n{kind: Secret, metadata: {name: s}, data: {k: ODA=}}"),
        ("all.yaml", flux("fence", "./copy", &patched).replace("GitRepository", "ExternalArtifact") + artifact),
        ("kustomization.yaml", "namespace: shop\nhelmGlobals: {chartHome: ..}\nhelmCharts: [{name: chart, valuesInline: {port: 80}}]".to_owned()),
        ("kustomization.yaml", format!("namespace: shop\nresources: [../base]\ntransformers:\n- |\n  apiVersion: builtin\n  kind: PatchTransformer\n  metadata: {{name: p}}\n  target: {{kind: NetworkPolicy}}\n  patch: {patch}")),
    ] {
        let checkout = Checkout::of(&format!(
            "=== pods.yaml\n{}\n{}\n=== values/80.yaml\nport: 80\n=== cluster/{file}\n{text}
=== base/kustomization.yaml\nresources: [fence.yaml]\n=== base/fence.yaml\n{}
=== chart/Chart.yaml\n{CHART}\n=== chart/values.yaml\nport: 1\n=== chart/templates/fence.yaml\n{}
=== expected.tsv\nmail/relay shop/db 80 TCP allow\nmail/relay shop/db 1 TCP deny",
            workload("shop/db"),
            workload("mail/relay"),
            fence("", &admit("mail", "1")),
            fence("", &admit("mail", "{{ .Values.port }} ")),
        ))?;
        let run = checkout.run("reach --expect expected.tsv -f cluster -f pods.yaml");
        assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""), "{text}\n{}", run.stdout);
    }
    Ok(())
}

#[test]
fn nothing_is_fetched_and_nothing_of_the_repository_s_runs() -> Result<()> {
    let server = TcpListener::bind("127.0.0.1:0")?;
    server.set_nonblocking(true)?;
    let url = format!("http://me:hunter2@{}/x.yaml", server.local_addr()?);
    let checkout = Checkout::of(&format!(
        "=== shop/app.yaml\n{}\n=== mail.yaml\n{}
=== shop/builtin.yaml\n{{apiVersion: builtin, kind: PatchTransformer, metadata: {{name: p}}, path: '{url}'}}
=== shop/plugin.yaml\n{{apiVersion: example.org/v1, kind: Run, metadata: {{name: p, annotations: {{config.kubernetes.io/function: 'exec: {{path: ./run.sh}}'}}}}}}
=== shop/run.sh\n#!/bin/sh\ntouch \"$0.ran\"",
        workload("db"),
        workload("mail/relay"),
    ))?;
    fs::set_permissions(checkout.root.join("shop/run.sh"), fs::Permissions::from_mode(0o755))?;
    for (field, verdict) in [
        ("validators: [plugin.yaml]".to_owned(), "allow"),
        (format!("bases: ['{url}']"), "depends"),
        (format!("Bases: ['{url}.git//base?ref=v1']"), "depends"),
        (format!("components: ['{url}']"), "depends"),
        (format!("patches: [{{Path: '{url}'}}]"), "depends"),
        (format!("patchesStrategicMerge: ['{url}']"), "depends"),
        (format!("replacements: [{{path: '{url}'}}]"), "depends"),
        (format!("configMapGenerator: [{{name: c, files: ['key={url}']}}]"), "depends"),
        (format!("secretGenerator: [{{name: c, envs: ['{url}']}}]"), "depends"),
        (format!("crds: ['{url}']"), "depends"),
        (format!("configurations: ['{url}']"), "depends"),
        (format!("openapi: {{path: '{url}'}}"), "depends"),
        (format!("helmCharts: [{{name: x, repo: '{url}'}}]"), "depends"),
        ("transformers: [builtin.yaml]".to_owned(), "depends"),
        ("transformers: [plugin.yaml]".to_owned(), "depends"),
        ("generators: [plugin.yaml]".to_owned(), "depends"),
    ] {
        checkout.write(&format!(
            "=== shop/kustomization.yaml\nnamespace: shop\nresources: [app.yaml]\n{field}"
        ))?;
        let answer = checkout.json("reach mail/relay shop/db:80 -f .");
        assert!(
            answer["verdict"] == verdict && !answer.to_string().contains("hunter2"),
            "{field}: {answer:#}"
        );
    }
    checkout.write(&format!(
        "=== chart/Chart.yaml\n{CHART}\n=== chart/values.schema.json\n{{\"$ref\": \"{url}\"}}\n=== chart/templates/app.yaml\n{}",
        workload("web")
    ))?;
    assert_eq!(checkout.verdict("mail/relay default/web:80"), "allow");
    assert!(server.accept().is_err(), "something was fetched");
    assert!(!checkout.root.join("shop/run.sh.ran").exists());
    Ok(())
}

#[test]
fn no_file_outside_the_checkout_is_rendered_and_no_chart_takes_all_memory() -> Result<()> {
    let checkout = Checkout::of(&format!(
        "=== ../outside.txt\n{}\n=== chart/Chart.yaml\n{CHART}\n=== chart/templates/a.yaml\n{{{{ .Files.Get \"link\" }}}}",
        rule(NEVER_FIRES)
    ))?;
    for link in ["chart/link", "link.yaml"] {
        symlink(checkout.scratch.path().join("outside.txt"), checkout.root.join(link))?;
    }
    checkout.write(&format!(
        "=== app/kustomization.yaml\nresources: [../../outside.txt]\n=== circle/kustomization.yaml\nresources: [.]
=== greedy/Chart.yaml\n{CHART}\n=== greedy/templates/a.yaml\n{{{{ repeat 4000000000 \"x\" | len }}}}"
    ))?;
    let report = checkout.json("check");
    assert_eq!(report["findings"], json!([]));
    let skipped = report["coverage"]["skipped"].to_string();
    for reason in [
        "link is outside the repository",
        "outside.txt is outside the repository",
        "a link out of the repository",
        "includes itself",
        "out of memory",
    ] {
        assert!(skipped.contains(reason), "{reason}: {report:#}");
    }
    assert_eq!(checkout.run("check link.yaml").code, Some(1));
    Ok(())
}

#[test]
fn a_missing_program_is_named_and_what_it_cannot_change_stands() -> Result<()> {
    let checkout = Checkout::plain(&format!(
        "=== shop/kustomization.yaml\n{{namespace: shop, resources: [app.yaml, rules.yaml]}}\n=== shop/app.yaml\n{}\n=== shop/rules.yaml\n{}\n=== mail.yaml\n{}\n{}",
        workload("db"),
        rule(NEVER_FIRES),
        workload("mail/relay"),
        workload("mail/queue"),
    ))?;
    let run = |arguments: &str| {
        Run::of(
            Command::new(env!("CARGO_BIN_EXE_tenantry"))
                .args(arguments.split(' '))
                .current_dir(&checkout.root)
                .env("PATH", ""),
        )
    };
    let unknown = run("reach mail/relay shop/db:80 -f .");
    assert!(
        unknown.code == Some(3)
            && unknown.stderr.contains("neither kustomize nor kubectl is on PATH"),
        "{}",
        unknown.stderr
    );
    assert_eq!(run("reach mail/relay mail/queue:80 -f .").code, Some(0));
    // The rule is checked as it lies.
    assert_eq!(run("check").code, Some(1));

    // A stand-in for a kustomize whose output never ends.
    checkout.write("=== ../bin/kustomize\n#!/bin/sh\nexec /usr/bin/yes")?;
    let program = checkout.scratch.path().join("bin/kustomize");
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?;
    let mut check = Command::new(env!("CARGO_BIN_EXE_tenantry"));
    let endless = Run::of(
        check.arg("check").current_dir(&checkout.root).env("PATH", program.with_file_name("")),
    );
    assert!(endless.stdout.contains("limit of 64 MiB"), "{}", endless.stdout);
    Ok(())
}

#[test]
fn what_fails_to_build_is_unknown_as_far_as_its_objects_act() -> Result<()> {
    let checkout = Checkout::plain(&format!(
        "=== mail.yaml\n{}\n{}\n=== shop/kustomization.yaml\n{{namespace: shop, resources: [more.yaml, missing.yaml]}}",
        workload("mail/relay"),
        workload("mail/queue"),
    ))?;
    let release = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: r}, spec: {targetNamespace: mail}}";
    for (more, verdict) in [
        (&*fence("", ""), "allow"),
        ("{kind: CiliumClusterwideNetworkPolicy, metadata: {name: p}}", "depends"),
        (release, "depends"),
        (&flux("apps", "./apps", ""), "depends"),
    ] {
        checkout.write(&format!("=== shop/more.yaml\n{more}"))?;
        assert_eq!(checkout.verdict("mail/relay mail/queue:80"), verdict, "{more}");
    }
    // A release that was listed from a cluster has deployed what it deploys.
    let listed = release.replace("name: r", "name: r, uid: '1'");
    checkout.write(&format!("=== shop/more.yaml\n\n=== dump.yaml\n{listed}"))?;
    assert_eq!(checkout.verdict("mail/relay mail/queue:80"), "allow");
    Ok(())
}

#[test]
fn exclude_holds_for_reach_and_for_what_is_rendered() -> Result<()> {
    let checkout = Checkout::of(&format!(
        "=== apps.yaml\n{}\n{}\n=== samples/fence.yaml\n{}\n=== more/kustomization.yaml\nresources: [fence.yaml, 'https://files.example.invalid/x.yaml']\n=== more/fence.yaml\n{}",
        workload("shop/db"),
        workload("mail/relay"),
        fence("shop", ""),
        fence("mail", ""),
    ))?;
    assert_eq!(checkout.verdict("mail/relay shop/db:80"), "depends");
    checkout.write("=== .tenantry.yaml\nexclude: [more/]")?;
    assert_eq!(checkout.verdict("mail/relay shop/db:80"), "deny");
    checkout.write("=== .tenantry.yaml\nexclude: [more/, samples/]")?;
    assert_eq!(checkout.verdict("mail/relay shop/db:80"), "allow");
    Ok(())
}
