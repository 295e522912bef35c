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
