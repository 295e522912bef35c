image:
  # No image is in a registry: push one of your own (docs/install.md), and name it here.
  repository: tenantry
  # The default is the chart's appVersion.
  tag: ""
  # Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads, and the others stand by.
replicaCount: 1
# Log each write in place of making it.
dryRun: false
logLevel: info
# Further flags for `tenantry run`, such as --bucket-poll-interval=30s. Anybody who can read pods sees them.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Install the CRDs that Cozystack also ships, where they are absent. Those that exist are never touched.
installCozystackCRDs: true

meter:
  enabled: true
  # auto is false on Cozystack, whose own controller writes Workloads, and true elsewhere.
  writeWorkloads: auto
  # The Prometheus-compatible API that has bucket sizes, without credentials. Empty: it is discovered.
  seaweedfsMetricsEndpoint: ""
  # A Secret in the release's namespace. Name the keys that it has.
  seaweedfsMetricsSecret:
    name: ""
    # The whole URL with user and password, in place of seaweedfsMetricsEndpoint.
    endpointKey: ""
    tokenKey: ""
    caKey: ""
    # Headers, one on each line.
    headersKey: ""
  # Label matchers for the query, such as job="s3".
  seaweedfsMetricsMatcher: ""
  # Whose metrics those are: seaweedfs, minio or ceph.
  bucketMetrics: seaweedfs

# The meter's memory, for `tenantry usage`. Choose at most one of the two.
ledger:
  # SQLite, for one replica. The claim outlives the release.
  volume:
    enabled: false
    size: 5Gi
    storageClassName: ""
    existingClaim: ""
  # A Secret in the release's namespace whose key holds a postgres:// URL.
  postgres:
    secretName: ""
    secretKey: uri
  # The price file (docs/usage.md), as values or as text: --set-file ledger.prices=prices.yaml.
  prices: null

paths:
  enabled: false
  # kubernetes or cilium. Empty: cilium if the cluster serves Cilium's policies.
  cni: ""
  # Empty: cluster.local, or the one that an endpoint's name has.
  clusterDomain: ""
  # Whether it may start probe Jobs in tenants' namespaces. auto is true while backup is on.
  probe: auto

backup:
  enabled: false
  # How many backups, restores and drills work at once.
  concurrency: 20
  # RBAC rules that let it read applications of further kinds.
  extraRules: []

# The system bucket, under the names that Cozystack's chart has for it.
backupStorage:
  # Where the Secret with the bucket's credentials is, and its name.
  namespace: tenant-root
  systemSecretName: bucket-cozy-backups-system-credentials
  # The store's endpoint. With paths.enabled, it also has each tenant's path to the gateway proven.
  endpoint: ""
  # A Secret in `namespace` whose ca.crt signs that endpoint's certificate.
  endpointCASecretName: ""
  region: us-east-1
  forcePathStyle: true
  # These get the platform's own key, which opens every tenant's backups. Velero's needs it.
  systemNamespaces: []
  # The rest are tenantry's own, and are the SharedServices' fields.
  # Whose Ingress serves `endpoint`, if that is a host name in this cluster.
  endpointNamespace: ""
  fallbackEndpoints: []
  # Empty: Cozystack's tenants, at any depth.
  consumers: {}
  # Open their paths to the store itself, as tenants with a source of their own need.
  open: false

# The S3 endpoint that confines each tenant to its prefix. It is on with backup.enabled.
gateway:
  replicaCount: 2
  # Write the network policies that let tenants reach it: on Cozystack, or with paths.enabled and
  # backupStorage.endpoint.
  open: true
  # A Secret in the release's namespace with tls.crt, tls.key and ca.crt, for RELEASE-gateway.NAMESPACE.svc.
  # Empty: the chart makes one and keeps it. Set it under Argo CD, where each sync would make a new one.
  tlsSecretName: ""
  # The uploaders of etcd and FoundationDB take no private CA. They need an Ingress with a publicly
  # trusted certificate, or else plain HTTP inside the cluster. auto is true without an Ingress.
  plainHTTP: auto
  ingress:
    # Empty: there is no Ingress.
    host: ""
    className: ""
    # Where the ingress controller runs, if not in the release's namespace.
    controllerNamespace: ""
    # Empty: RELEASE-gateway-ingress-tls.
    tlsSecretName: ""
    annotations: {}
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# Keeps checking the cluster's alert rules, and the server's own, against the Prometheus that runs them.
alerts:
  enabled: false
  # Prometheus, VictoriaMetrics or Grafana's data source proxy, without credentials.
  prometheus: ""
  # The vmalert or other ruler that lists the loaded rules, if that server does not.
  ruler: ""
  # A Secret in the release's namespace. Name the keys that it has.
  prometheusSecret:
    name: ""
    # The whole URL with user and password, in place of `prometheus`.
    endpointKey: ""
    tokenKey: ""
    caKey: ""
    # Headers, one on each line.
    headersKey: ""
  # How far back series are looked for and alerts are replayed.
  history: 7d
  # The labels of the PrometheusRules and VMRules that this server should load. Empty: all.
  ruleSelector: ""

# Each tenant's status and statements over HTTP, with a page, at the Service RELEASE-api.
api:
  enabled: false
  # A Secret in the release's namespace with tls.crt and tls.key.
  tlsSecretName: ""
  # Do without a certificate. Callers' tokens then cross the pod network unencrypted.
  plainHTTP: false

# Roles that add to `view`, `edit` and `admin`: reading backups and Workloads, and asking for backups and restores.
tenantRoles:
  enabled: true

# The controller for GrafanaToken objects.
grafana:
  enabled: false

# One token, kept by a CronJob that needs no operator. Both Secrets are in the release's namespace.
grafanaToken:
  enabled: false
  schedule: "*/5 * * * *"
  url: ""
  account: ""
  role: Viewer
  secret:
    name: grafana-token
    key: token
  adminSecret:
    name: grafana
    userKey: admin-user
    passwordKey: admin-password
    caKey: ""
  extraArgs: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# Alerts for the parts that are on. They expect the job and namespace labels that the ServiceMonitor gives.
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap with the Grafana dashboard, and the labels by which Grafana's sidecar finds it.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty: replicas prefer different nodes.
affinity: {}
