//! The `strategy.backups.cozystack.io` kinds. Every string in a template is rendered.

#![expect(clippy::upper_case_acronyms, reason = "the types are named after Cozystack's kinds")]

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::core::{Anything, Named, PlanStatus};

/// Declares a kind of strategy. With `Anything` as its template, the API server checks no field.
macro_rules! strategy {
    ($spec:ident, $kind:literal, $plural:literal, $template:ty, $doc:literal $(, $uri:ident)?) => {
        #[derive(
            kube::CustomResource,
            Clone,
            Debug,
            serde::Deserialize,
            serde::Serialize,
            schemars::JsonSchema,
        )]
        #[kube(group = "strategy.backups.cozystack.io", version = "v1alpha1")]
        #[kube(kind = $kind, plural = $plural, status = "PlanStatus", doc = $doc)]
        pub(crate) struct $spec {
            template: $template,
            $(
                /// s3://BUCKET/KEY, within NAMESPACE/APPLICATION/. It may use .BackupName.
                #[serde(rename = "artifactURITemplate")]
                $uri: Option<String>,
            )?
        }
    };
}

strategy!(JobSpec, "Job", "jobs", Anything, "Runs a pod template in the tenant's namespace.");
strategy!(
    AltinitySpec,
    "Altinity",
    "altinities",
    Anything,
    "Runs a pod that calls ClickHouse's sidecar."
);
strategy!(EtcdSpec, "Etcd", "etcds", EtcdTemplate, "Has etcd-operator take a snapshot.");
strategy!(CnpgSpec, "CNPG", "cnpgs", CnpgTemplate, "Has CloudNativePG take a base backup.");
strategy!(MariaDbSpec, "MariaDB", "mariadbs", MariaDbTemplate, "Has mariadb-operator take a dump.");
strategy!(
    FdbSpec,
    "FoundationDB",
    "foundationdbs",
    FdbTemplate,
    "Runs FoundationDB's backup agents."
);
strategy!(MongoDbSpec, "MongoDB", "mongodbs", Anything, "Has Percona's operator take a backup.");
strategy!(VeleroSpec, "Velero", "veleroes", Anything, "Has Velero save objects and their volumes.");
strategy!(RedisSpec, "Redis", "redis", Anything, "Runs a pod that stores a dump at .ObjectKey.");
strategy!(
    KafkaSpec,
    "Kafka",
    "kafkas",
    Anything,
    "Runs a pod that stores the topics' definitions at .ArtifactURI.",
    artifact_uri_template
);
strategy!(
    RabbitmqSpec,
    "Rabbitmq",
    "rabbitmqs",
    Anything,
    "Runs a pod that stores the broker's definitions at .ArtifactURI.",
    artifact_uri_template
);

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct EtcdTemplate {
    destination: EtcdDestination,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct EtcdDestination {
    s3: EtcdS3,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct EtcdS3 {
    /// A URL. Its certificate must be publicly trusted.
    endpoint: String,
    bucket: String,
    /// A folder within NAMESPACE/APPLICATION/, which is the default.
    key: Option<String>,
    region: Option<String>,
    force_path_style: Option<bool>,
    credentials_secret_ref: Named,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CnpgTemplate {
    /// The cluster's folder below destinationPath, unless it already archives to another.
    server_name: Option<String>,
    barman_object_store: Barman,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Barman {
    /// s3://BUCKET/NAMESPACE/APPLICATION/, or a folder within it.
    destination_path: String,
    #[serde(rename = "endpointURL")]
    endpoint_url: Option<String>,
    #[serde(rename = "endpointCA")]
    endpoint_ca: Option<BarmanCa>,
    s3_credentials: Option<BarmanCredentials>,
    /// Barman's own, such as 30d.
    retention_policy: Option<String>,
    data: Option<BarmanData>,
    wal: Option<BarmanWal>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BarmanCa {
    secret_ref: Named,
    /// The default is ca.crt.
    key: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BarmanCredentials {
    secret_ref: Named,
    /// The default is AWS_ACCESS_KEY_ID.
    #[serde(rename = "accessKeyIDKey")]
    access_key_id_key: Option<String>,
    /// The default is AWS_SECRET_ACCESS_KEY.
    secret_access_key_key: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BarmanData {
    compression: Option<String>,
    encryption: Option<String>,
    jobs: Option<i32>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BarmanWal {
    compression: Option<String>,
    encryption: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MariaDbTemplate {
    /// One of its three fields.
    storage: MariaDbStorage,
    databases: Option<Vec<String>>,
    compression: Option<String>,
    /// mariadb-operator's own. Its default is 30 days.
    max_retention: Option<String>,
    log_level: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MariaDbStorage {
    s3: Option<MariaDbS3>,
    persistent_volume_claim: Option<Anything>,
    volume: Option<Anything>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MariaDbS3 {
    /// HOST[:PORT].
    endpoint: String,
    bucket: String,
    /// A folder within NAMESPACE/APPLICATION/, which is the default.
    prefix: Option<String>,
    region: Option<String>,
    access_key_id_secret_key_ref: SecretKey,
    secret_access_key_secret_key_ref: SecretKey,
    session_token_secret_key_ref: Option<SecretKey>,
    tls: Option<MariaDbTls>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct MariaDbTls {
    enabled: Option<bool>,
    ca_secret_key_ref: Option<SecretKey>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SecretKey {
    name: String,
    key: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FdbTemplate {
    blob_store_configuration: BlobStore,
    agent_count: Option<i32>,
    snapshot_period_seconds: Option<i32>,
    custom_parameters: Option<Vec<String>>,
    encryption_key_path: Option<String>,
    backup_deployment_pod_template_spec: Option<Anything>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BlobStore {
    /// [KEY@]HOST[:PORT].
    account_name: String,
    bucket: Option<String>,
    /// Within NAMESPACE/APPLICATION/. The default differs for each job.
    backup_name: Option<String>,
    url_parameters: Option<Vec<String>>,
}
