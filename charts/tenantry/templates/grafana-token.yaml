{{- if .Values.grafanaToken.enabled }}
{{- $name := printf "%s-grafana-token" (include "tenantry.name" .) }}
{{- $metadata := set (include "tenantry.metadata" . | fromYaml) "name" $name | toYaml }}
{{- $token := .Values.grafanaToken }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- nindent 2 $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- nindent 2 $metadata }}
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote $token.secret.name }}], verbs: [get, patch]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [namespaces], resourceNames: [{{ quote .Release.Namespace }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- nindent 2 $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- nindent 2 $metadata }}
spec:
  schedule: {{ quote $token.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # Retries with a wrong password would lock the admin out.
      backoffLimit: 0
      activeDeadlineSeconds: 240
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: {{ $name }}
          {{- include "tenantry.pod" . | nindent 10 }}
          containers:
          - {{ include "tenantry.container" . | indent 12 | trim }}
            args:
            - grafana-token
            - {{ printf "--url=%s" $token.url | quote }}
            - {{ printf "--account=%s" $token.account | quote }}
            - --role={{ $token.role }}
            - {{ printf "--secret=%s/%s" .Release.Namespace $token.secret.name | quote }}
            - --key={{ $token.secret.key }}
            - --admin-user-file=/etc/grafana-admin/{{ $token.adminSecret.userKey }}
            - --admin-password-file=/etc/grafana-admin/{{ $token.adminSecret.passwordKey }}
            {{- with $token.adminSecret.caKey }}
            - --ca-file=/etc/grafana-admin/{{ . }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- range $token.extraArgs }}
            - {{ quote . }}
            {{- end }}
            resources:
              requests: {cpu: 10m, memory: 32Mi}
              limits: {memory: 128Mi}
            volumeMounts:
            - {name: admin, mountPath: /etc/grafana-admin, readOnly: true}
          volumes:
          - name: admin
            secret: {secretName: {{ quote $token.adminSecret.name }}}
{{- end }}
