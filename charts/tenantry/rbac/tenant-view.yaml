# What a tenant may read in its namespace. It is all that the API asks of a tenant's token.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry-tenant-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [backups.cozystack.io]
  resources: [plans, backupjobs, backups, restorejobs]
  verbs: [get, list, watch]
- apiGroups: [cozystack.io]
  resources: [workloads, workloadmonitors]
  verbs: [get, list, watch]
