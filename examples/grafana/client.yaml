# The client's side, which may be in another cluster.
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {name: grafana-access, namespace: reports}
spec:
  refreshInterval: 1m
  secretStoreRef: {kind: ClusterSecretStore, name: platform}
  target: {name: grafana-access}
  data:
  - secretKey: token
    remoteRef: {key: grafana/reports, property: token}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
  namespace: reports
  annotations:
    # A process reads its environment once, so Reloader restarts it when the Secret changes.
    secret.reloader.stakater.com/reload: grafana-access
spec:
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      containers:
      - name: reports
        image: registry.example.org/reports:1.0.0
        env:
        - name: GRAFANA_TOKEN
          valueFrom:
            secretKeyRef: {name: grafana-access, key: token}
