# External Secrets copies the token to the store behind your ClusterSecretStore `platform`.
apiVersion: external-secrets.io/v1alpha1
kind: PushSecret
metadata: {name: grafana-token, namespace: monitoring}
spec:
  refreshInterval: 1m
  updatePolicy: Replace
  secretStoreRefs:
  - {kind: ClusterSecretStore, name: platform}
  selector:
    secret: {name: grafana-token}
  data:
  - match:
      secretKey: token
      remoteRef: {remoteKey: grafana/reports, property: token}
