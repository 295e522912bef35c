# A child of the root tenant, and a grandchild. Each may reach its own pods, the DNS, the outside
# and its parent's ingress. Nobody thought of the object store.
apiVersion: v1
kind: Namespace
metadata:
  name: tenant-shop
  labels: {example.org/tenant: shop}
---
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata: {name: isolate, namespace: tenant-shop}
spec:
  endpointSelector: {}
  egress:
  - toEndpoints: [{}]
  - toEntities: [world]
  - toEndpoints:
    - matchLabels: {io.kubernetes.pod.namespace: kube-system, k8s-app: kube-dns}
  - toEndpoints:
    - matchLabels: {io.kubernetes.pod.namespace: tenant-root, app: ingress}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup, namespace: tenant-shop}
spec:
  schedule: 0 2 * * *
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
          - {name: upload, image: registry.example.org/backup:1}
---
apiVersion: v1
kind: Namespace
metadata:
  name: tenant-shop-dev
  labels: {example.org/tenant: shop-dev}
---
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata: {name: isolate, namespace: tenant-shop-dev}
spec:
  endpointSelector: {}
  egress:
  - toEndpoints: [{}]
  - toEntities: [world]
  - toEndpoints:
    - matchLabels: {io.kubernetes.pod.namespace: kube-system, k8s-app: kube-dns}
  - toEndpoints:
    - matchLabels: {io.kubernetes.pod.namespace: tenant-shop, app: ingress}
