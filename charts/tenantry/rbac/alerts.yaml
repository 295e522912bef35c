# All that `tenantry run --enable alerts` needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry-alerts
rules:
- apiGroups: [monitoring.coreos.com]
  resources: [prometheusrules]
  verbs: [list, watch]
- apiGroups: [operator.victoriametrics.com]
  resources: [vmrules]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [get, create, patch]
