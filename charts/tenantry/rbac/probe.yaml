# What `tenantry run --enable paths` needs beside paths.yaml, if a SharedService has `spec.probe`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry-probe
rules:
# Kubernetes removes them itself.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create]
# Only for `endpoints[].ca`. A Role for that one object does as well.
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get]
