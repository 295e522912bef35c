# What cannot be set together with values-all.yaml.
image: {digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000"}
installCozystackCRDs: false
meter:
  seaweedfsMetricsSecret: {name: kept-metrics-secret, endpointKey: kept-endpoint}
ledger:
  volume: {enabled: true, size: 7Gi, storageClassName: kept-class}
