# What a tenant may ask for in its namespace. Never add Backups, Workloads, WorkloadMonitors or a status:
# they say what is restored and what is billed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry-tenant-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [backups.cozystack.io]
  resources: [plans, backupjobs, restorejobs]
  verbs: [create, update, patch, delete, deletecollection]
