//! `tenantry run --enable gateway`, under its role, in front of real stores.

pub(crate) mod client;
mod confinement;
mod keys;
mod payloads;
mod serving;
mod uploaders;

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use tenantry_testbed::{
    ControlPlane, Gateway, GatewaySecrets, MinIo, Operator, S3Key, SeaweedFs, wait,
};

use self::client::Client;
use crate::bed;

/// With the kubeconfig of an account that has the gateway's role.
static CLUSTER: LazyLock<(ControlPlane, PathBuf)> =
    LazyLock::new(|| start_cluster().expect("a control plane"));
static SEAWEEDFS: LazyLock<SeaweedFs> = LazyLock::new(|| {
    let store = SeaweedFs::start().expect("SeaweedFS starts");
    create_bucket(&store.s3_url).expect("a bucket");
    store
});
static MINIO: LazyLock<MinIo> = LazyLock::new(|| {
    let store = MinIo::start().expect("MinIO starts");
    create_bucket(&store.s3_url).expect("a bucket");
    store
});

fn start_cluster() -> Result<(ControlPlane, PathBuf)> {
    let plane = ControlPlane::start()?;
    let account = plane.account_with("gateway", &Operator::role("gateway")?)?;
    Ok((plane, account))
}

fn create_bucket(store_url: &str) -> Result<()> {
    let store = Client::new(store_url, S3Key::of_platform());
    wait::for_ok(|| store.ask("PUT /backups")?.ok())?;
    wait::for_ok(|| store.send("PUT first", &[], "waits for the volume server")?.ok()).map(drop)
}

struct Bed {
    gateway: Gateway,
    secrets: GatewaySecrets,
    /// With the platform's key, and past the gateway.
    store: Client,
}

impl Bed {
    /// `name` is that of the test's own namespace for its Secrets.
    fn start(name: &str, store_url: &str, arguments: &[&str]) -> Result<Self> {
        Self::start_in(&CLUSTER, name, store_url, arguments)
    }

    fn start_in(
        (plane, account): &(ControlPlane, PathBuf),
        name: &str,
        store_url: &str,
        arguments: &[&str],
    ) -> Result<Self> {
        let secrets = GatewaySecrets::create(&plane.api, name, store_url)?;
        let gateway = Gateway::start(bed::binary(), account, &secrets.credentials(), arguments)?;
        Ok(Self { gateway, secrets, store: Client::new(store_url, S3Key::of_platform()) })
    }

    /// A new key, once the gateway has seen it.
    fn key_of(&self, tenant: &str) -> Result<S3Key> {
        let key = self.secrets.add_tenant(tenant)?;
        wait::for_ok(|| self.client(key.clone()).ask("HEAD /backups")?.ok()).map(|_| key)
    }

    fn client(&self, key: S3Key) -> Client {
        Client::new(&self.gateway.url, key)
    }

    fn tenant(&self, tenant: &str) -> Result<Client> {
        Ok(self.client(self.key_of(tenant)?))
    }

    /// `None` if the store has no such object.
    fn stored(&self, key: &str) -> Result<Option<String>> {
        let answer = self.store.ask(&format!("GET {key}"))?;
        (answer.status != 404).then(|| Ok(answer.ok()?.body)).transpose()
    }

    fn metric(&self, name: &str, labels: &[&str]) -> Result<f64> {
        self.gateway.operator.metric(&format!("tenantry_gateway_{name}"), labels)
    }

    /// Begins an upload of 2,000 bytes, and waits until its first half has been passed on.
    fn half_upload(&self, client: &Client, key: &str) -> Result<client::Pending> {
        let uploaded = || self.metric("bytes_total", &[r#"direction="upload""#]);
        let before = uploaded()?;
        let upload = client.begin(&format!("PUT {key}"), &[], 2 * HALF.len())?.write(HALF)?;
        wait::for_value(before + 1000.0, uploaded).map(|()| upload)
    }
}

const HALF: &[u8] = &[b'x'; 1000];

/// The checks that are made on each store, a test for each.
macro_rules! on_store {
    ($name:ident, $store:expr) => {
        mod $name {
            use super::*;

            fn start(test: &str) -> Result<Bed> {
                Bed::start(&format!("{}-{test}", stringify!($name)), &$store.s3_url, &[])
            }

            #[test]
            fn every_way_of_naming_a_key_is_confined() -> Result<()> {
                confinement::check(&start("confinement")?)
            }

            #[test]
            fn a_body_is_stored_only_if_its_checks_pass() -> Result<()> {
                payloads::check(&start("payloads")?)
            }

            #[test]
            fn real_uploaders_work_inside_their_prefix_only() -> Result<()> {
                uploaders::check(&start("uploaders")?)
            }
        }
    };
}

on_store!(seaweedfs, SEAWEEDFS);
on_store!(minio, MINIO);

#[test]
fn minio_itself_takes_the_signed_chunks_that_these_tests_send() -> Result<()> {
    let direct = Client::new(&MINIO.s3_url, S3Key::of_platform());
    for trailer in [None, Some(payloads::CRC32)] {
        direct.put_chunks("direct", &["1234", "56789"], trailer, |body| body)?.ok()?;
    }
    Ok(())
}
