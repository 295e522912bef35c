# All that `tenantry run --enable grafana` needs. It lists and watches no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry-grafana
rules:
- apiGroups: [tenantry.io]
  resources: [grafanatokens]
  verbs: [list, watch]
- apiGroups: [tenantry.io]
  resources: [grafanatokens/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
# To narrow this, move the rule to a Role in each namespace that a GrafanaToken names.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [get, create, patch]
