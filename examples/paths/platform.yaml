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
