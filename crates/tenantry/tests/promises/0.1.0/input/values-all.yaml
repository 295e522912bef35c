# All that can be set at once. Each text with "kept" in it is looked for in what the chart makes.
image: {repository: example.org/kept-repository, tag: kept-tag, pullPolicy: Always}
imagePullSecrets: [{name: kept-pull-secret}]
replicaCount: 2
dryRun: true
logLevel: debug
extraArgs: [--context=kept-argument]
extraEnv: [{name: EXTRA, value: kept-variable}]
extraVolumes: [{name: extra, configMap: {name: kept-volume}}]
extraVolumeMounts: [{name: extra, mountPath: /kept-mount}]
meter:
  writeWorkloads: false
  seaweedfsMetricsEndpoint: https://kept-metrics.example.org
  seaweedfsMetricsSecret: {name: kept-metrics-secret, tokenKey: kept-token, caKey: kept-ca, headersKey: kept-headers}
  seaweedfsMetricsMatcher: job="kept-matcher"
ledger:
  postgres: {secretName: kept-ledger-secret, secretKey: kept-ledger-key}
paths: {enabled: true, cni: cilium, clusterDomain: kept-domain.local, probe: true}
backup:
  enabled: true
  extraRules: [{apiGroups: [example.org], resources: [kept-rule], verbs: [get]}]
backupStorage:
  namespace: kept-storage-namespace
  systemSecretName: kept-bucket-secret
  endpoint: https://kept-store.example.org
  endpointCASecretName: kept-store-ca
  region: kept-region
  forcePathStyle: false
  systemNamespaces: [kept-system-namespace]
  endpointNamespace: kept-ingress-namespace
  fallbackEndpoints: [{url: "https://kept-fallback.example.org"}]
  consumers: {namespaces: [kept-consumer]}
  open: true
grafana: {enabled: true}
grafanaToken:
  enabled: true
  schedule: "7 * * * *"
  url: https://kept-grafana.example.org
  account: kept-account
  role: Editor
  secret: {name: kept-grafana-secret, key: kept-grafana-key}
  adminSecret: {name: kept-admin, userKey: kept-user, passwordKey: kept-password, caKey: kept-grafana-ca}
  extraArgs: [--context=kept-grafana-argument]
serviceMonitor: {enabled: true, interval: 1m, labels: {for: kept-monitor}}
prometheusRule: {enabled: true, labels: {for: kept-alerts}}
resources: {limits: {memory: 1Gi}}
podSecurityContext: {seLinuxOptions: {type: kept-security}}
podAnnotations: {note: kept-annotation}
podLabels: {team: kept-label}
priorityClassName: kept-priority
nodeSelector: {pool: kept-node}
tolerations: [{key: kept-toleration, operator: Exists}]
affinity:
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kept-affinity}]
