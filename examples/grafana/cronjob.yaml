# Keeps a token of the service account `reports` in the Secret monitoring/grafana-token.
apiVersion: v1
kind: ServiceAccount
metadata: {name: grafana-token, namespace: monitoring}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: grafana-token, namespace: monitoring}
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [grafana-token]
  verbs: [get, patch]
# RBAC cannot limit this to a name. Drop it if you create the Secret yourself, empty.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
# The namespace's uid tells this cluster's tokens from those of another with the same manifests.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [monitoring]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: grafana-token, namespace: monitoring}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: grafana-token}
subjects:
- {kind: ServiceAccount, name: grafana-token, namespace: monitoring}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: grafana-token, namespace: monitoring}
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # No retries: five wrong passwords in five minutes lock the admin out.
      backoffLimit: 0
      activeDeadlineSeconds: 240
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: grafana-token
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
          - name: tenantry
            image: tenantry
            args:
            - grafana-token
            - --url=http://grafana.monitoring.svc
            - --account=reports
            - --role=Viewer
            - --secret=monitoring/grafana-token
            - --key=token
            - --token-lifetime=30d
            # Longer than a new token takes to reach the clients.
            - --overlap=1h
            env:
            - name: GRAFANA_ADMIN_USER
              valueFrom:
                secretKeyRef: {name: grafana, key: admin-user}
            - name: GRAFANA_ADMIN_PASSWORD
              valueFrom:
                secretKeyRef: {name: grafana, key: admin-password}
            resources:
              requests: {cpu: 10m, memory: 32Mi}
              limits: {memory: 128Mi}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
