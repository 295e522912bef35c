# All that `tenantry run --enable gateway` needs. It writes nothing, and reads Secrets of these names only.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenantry-gateway
rules:
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
# The tenants' keys, and the Secret of --backup-credentials. Add that of --gateway-store-ca-secret.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [tenantry-gateway-keys, bucket-cozy-backups-system-credentials]
  verbs: [list, watch]
