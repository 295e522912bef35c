# All that `tenantry run --enable meter` needs. It reads no Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry-meter
rules:
- apiGroups: [""]
  resources: [pods, persistentvolumeclaims, services, namespaces]
  verbs: [list, watch]
- apiGroups: [objectstorage.k8s.io]
  resources: [bucketclaims]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [list, watch]
- apiGroups: [metallb.io]
  resources: [ipaddresspools]
  verbs: [list, watch]
- apiGroups: [cozystack.io]
  resources: [workloadmonitors]
  verbs: [list, watch, patch]
- apiGroups: [cozystack.io]
  resources: [workloadmonitors/status]
  verbs: [patch]
- apiGroups: [cozystack.io]
  resources: [workloads]
  verbs: [list, watch, create, update, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [get, create, patch]
# A Workload blocks its source's deletion, which some clusters allow only with these.
- apiGroups: [""]
  resources: [pods/finalizers, persistentvolumeclaims/finalizers, services/finalizers]
  verbs: [update]
- apiGroups: [objectstorage.k8s.io]
  resources: [bucketclaims/finalizers]
  verbs: [update]
