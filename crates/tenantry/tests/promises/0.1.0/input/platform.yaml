# Every tenant must reach the object store: directly if it can, else through the ingress.
apiVersion: tenantry.io/v1alpha1
kind: SharedService
metadata: {name: backups}
spec:
  consumers:
    namespaceSelector:
      matchExpressions:
      - {key: example.org/tenant, operator: Exists}
  endpoints:
  - url: https://s3.tenant-root.svc:8333
  - url: https://s3.example.org
    namespace: tenant-root
---
# The root tenant runs the object store that holds everybody's backups, and an ingress before it.
apiVersion: v1
kind: Namespace
metadata:
  name: tenant-root
  labels: {example.org/tenant: root}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: s3, namespace: tenant-root}
spec:
  selector:
    matchLabels: {app: s3}
  template:
    metadata:
      labels: {app: s3}
    spec:
      containers:
      - name: s3
        image: registry.example.org/s3:1
        ports:
        - {name: s3, containerPort: 8333}
        - {name: metrics, containerPort: 9327}
---
apiVersion: v1
kind: Service
metadata: {name: s3, namespace: tenant-root}
spec:
  selector: {app: s3}
  ports:
  - {name: s3, port: 8333}
  - {name: metrics, port: 9327}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ingress, namespace: tenant-root}
spec:
  selector:
    matchLabels: {app: ingress}
  template:
    metadata:
      labels: {app: ingress}
    spec:
      containers:
      - name: controller
        image: registry.example.org/ingress:1
        args: [--ingress-class=root]
---
apiVersion: v1
kind: Service
metadata: {name: ingress, namespace: tenant-root}
spec:
  type: LoadBalancer
  selector: {app: ingress}
  ports:
  - {name: https, port: 443, targetPort: 8443}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: s3, namespace: tenant-root}
spec:
  ingressClassName: root
  tls:
  - hosts: [s3.example.org]
  rules:
  - host: s3.example.org
    http:
      paths:
      - path: /
        pathType: Prefix
        backend:
          service:
            name: s3
            port: {name: s3}
---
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
