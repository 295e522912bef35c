{apiVersion: v1, kind: Namespace, metadata: {name: platform}}
---
apiVersion: v1
kind: Secret
metadata: {name: bucket, namespace: platform}
stringData: {accessKey: $ACCESS_KEY, secretKey: $SECRET_KEY, bucketName: backups, endpoint: "$S3_URL"}
---
apiVersion: tenantry.io/v1alpha1
kind: SharedService
metadata: {name: backups}
spec:
  consumers: {namespaceSelector: {matchLabels: {tenant: "true"}}}
  endpoints: [{url: "$GATEWAY_URL"}]
---
apiVersion: strategy.backups.cozystack.io/v1alpha1
kind: Job
metadata:
  name: dump
  annotations: {tenantry.io/agent-container: dump}
spec:
  template:
    spec:
      containers:
      - name: dump
        image: tenantry
        command: [sh, -c, '"$TENANTRY" agent backup --report report -- echo {{ .Run.Name }}']
---
apiVersion: backups.cozystack.io/v1alpha1
kind: BackupClass
metadata: {name: default}
spec:
  strategies:
  - application: {apiGroup: apps, kind: StatefulSet}
    strategyRef: {apiGroup: strategy.backups.cozystack.io, kind: Job, name: dump}
---
# Tenants reach the address above as it is, so this one needs the policies.
apiVersion: tenantry.io/v1alpha1
kind: SharedService
metadata: {name: registry}
spec:
  consumers: {namespaceSelector: {matchLabels: {tenant: "true"}}}
  endpoints: [{url: "https://registry.platform.svc:5000"}]
  open: true
---
apiVersion: v1
kind: Service
metadata: {name: registry, namespace: platform}
spec: {selector: {app: registry}, ports: [{port: 5000}]}
---
apiVersion: v1
kind: Pod
metadata: {name: registry, namespace: platform, labels: {app: registry}}
spec: {containers: [{name: registry, image: registry}]}
---
apiVersion: v1
kind: Secret
metadata: {name: grafana, namespace: platform}
stringData: {admin-user: admin, admin-password: $GRAFANA_PASSWORD}
---
apiVersion: tenantry.io/v1alpha1
kind: GrafanaToken
metadata: {name: reports}
spec:
  url: $GRAFANA_URL
  account: reports
  adminSecretRef: {namespace: platform, name: grafana}
  secretRef: {namespace: platform, name: grafana-token}
  interval: 1s
