# In place of cronjob.yaml, where `tenantry run --enable grafana` runs.
apiVersion: tenantry.io/v1alpha1
kind: GrafanaToken
metadata: {name: reports}
spec:
  url: http://grafana.monitoring.svc
  account: reports
  role: Viewer
  adminSecretRef: {namespace: monitoring, name: grafana}
  secretRef: {namespace: monitoring, name: grafana-token, key: token}
  tokenLifetime: 30d
