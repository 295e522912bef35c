{apiVersion: v1, kind: Namespace, metadata: {name: $TENANT, labels: {tenant: "true"}}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: isolate, namespace: $TENANT}
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress: [{to: [{podSelector: {}}, {ipBlock: {cidr: 127.0.0.1/32}}]}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: $TENANT}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db}]}
