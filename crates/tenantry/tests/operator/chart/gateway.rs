//! The gateway's Deployment, from values that know nothing of it. No pod runs here.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{Authority, GatewaySecrets, Operator, Process, SeaweedFs, objects, sandbox};

use super::helm;
use super::install::{admit, restricted_cluster};
use crate::bed;

/// Cozystack's tenants reach no other namespace, so an upgrade would cut them all off otherwise.
#[test]
fn on_cozystack_it_opens_the_way_for_every_uploader_unasked() -> Result<()> {
    let rendered = |words: &str| helm(None, words, &json!({"backup": {"enabled": true}}));
    assert!(!rendered("template tenantry CHART")?.contains("kind: SharedService"));
    let yaml = rendered("template tenantry CHART --api-versions=apps.cozystack.io/v1alpha1")?;
    assert!(yaml.contains("--enable=meter,paths,backup") && !yaml.contains("--backup-service"));
    let all = objects::from_yaml(&yaml)?;
    let opened = all.iter().filter(|object| object["spec"]["open"] == true);
    let urls: Vec<_> =
        opened.map(|service| text(&service["spec"]["endpoints"][0]["url"])).collect();
    assert_eq!(urls, tenantry_testbed::BackupPlatform::GATEWAY);
    Ok(())
}

#[test]
fn with_the_values_of_0_1_0_it_serves_under_its_own_account_and_certificate() -> Result<()> {
    let (plane, authority) = (restricted_cluster()?, Authority::new(&[])?);
    let (api, admin) = (&plane.api, Some(&*plane.kubeconfig));
    let store = SeaweedFs::start_tls(&authority, "127.0.0.1")?;
    store.create_bucket("backups")?;
    store.write("backups/shop/a", b"ours")?;
    // The chart's endpoint beats the Secret's.
    let key = GatewaySecrets::create(api, "storage", "https://127.0.0.1:1")?.add_tenant("shop")?;
    let ca = json!({"stringData": {"ca.crt": std::fs::read_to_string(&authority.ca)?}});
    api.create(&objects::merged(objects::new("v1", "Secret", "storage/store-ca"), &ca))?;
    let values = json!({
        "backup": {"enabled": true},
        "paths": {"enabled": true},
        "backupStorage": {"namespace": "storage", "endpoint": store.tls_url, "endpointCASecretName": "store-ca"},
    });
    helm(admin, "install tenantry CHART", &values)?;
    let tls = |key| api.secret_value("platform/tenantry-gateway-tls", key);
    let first_ca = tls("ca.crt")?;
    helm(admin, "upgrade tenantry CHART", &values)?;
    assert_eq!(tls("ca.crt")?, first_ca);

    let deployment = api.get("Deployment", "platform/tenantry-gateway")?;
    assert_eq!(deployment["spec"]["replicas"], 2);
    api.get("PodDisruptionBudget", "platform/tenantry-gateway")?;
    let template = &deployment["spec"]["template"];
    admit(api, "gateway", template)?;

    let (folder, port) = (sandbox::folder("tls")?, sandbox::port()?);
    for file in ["tls.crt", "tls.key", "ca.crt"] {
        std::fs::write(folder.join(file), tls(file)?)?;
    }
    let arguments = items(&template["spec"]["containers"][0]["args"]).skip(1).map(|argument| {
        (text(argument).replace("/etc/tenantry/tls", &folder.to_string_lossy()))
            .replace("=:8443", &format!("=127.0.0.1:{port}"))
            .replace("=:8333", "=127.0.0.1:0")
    });
    let arguments: Vec<_> = arguments.collect();
    let account = plane.kubeconfig_of("platform/tenantry-gateway")?;
    let _gateway = Operator::start(
        bed::binary(),
        &account,
        &arguments.iter().map(String::as_str).collect::<Vec<_>>(),
    )?;
    let host = format!("tenantry-gateway.platform.svc:{port}");
    let mut curl = Process::command("curl", &folder);
    curl.args([
        "--fail",
        "--silent",
        "--show-error",
        "--cacert",
        "ca.crt",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
    ]);
    curl.args([
        "--resolve",
        &format!("{host}:127.0.0.1"),
        "--user",
        &format!("{}:{}", key.access_key, key.secret_key),
    ]);
    assert_eq!(Process::output(curl.arg(format!("https://{host}/backups/shop/a")))?, "ours");

    for (verb, namespace, name) in [
        ("list", "storage", ""),
        ("list", "shop", "cozy-backups-creds"),
        ("patch", "storage", "tenantry-gateway-keys"),
    ] {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
            "spec": {
                "user": "system:serviceaccount:platform:tenantry-gateway",
                "resourceAttributes": {"verb": verb, "resource": "secrets", "namespace": namespace, "name": name},
            },
        });
        assert_eq!(api.create(&review)?["status"]["allowed"], false, "{verb} {namespace}/{name}");
    }
    Ok(())
}
