# Backups of an etcd that runs as a plain StatefulSet. The operator needs --agent-image.
# docs/backups/databases.md has the annotations that the StatefulSet may carry.
apiVersion: backups.cozystack.io/v1alpha1
kind: BackupClass
metadata: {name: etcd}
spec:
  strategies:
  - application: {apiGroup: apps, kind: StatefulSet}
    strategyRef: {apiGroup: strategy.backups.cozystack.io, kind: Job, name: etcd}
---
apiVersion: strategy.backups.cozystack.io/v1alpha1
kind: Job
metadata:
  name: etcd
  annotations:
    tenantry.io/agent-container: agent
    tenantry.io/drill-engine: etcd
    tenantry.io/drill-image: '{{ index .Application.spec.template.spec.containers 0 "image" }}'
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: agent
        image: '{{ .Agent.Image }}'
        command:
        - /usr/local/bin/tenantry
        - agent
        - '{{ .Mode }}'
        - >-
          --etcd={{ if index .Application.metadata.annotations "tenantry.io/url" -}}
          {{ index .Application.metadata.annotations "tenantry.io/url" }}
          {{- else -}}
          http{{ if index .Application.metadata.annotations "tenantry.io/tls-secret" }}s{{ end -}}
          ://{{ .Release.Name }}-0.{{ .Application.spec.serviceName }}.{{ .Release.Namespace }}.svc:2379
          {{- end }}
        - '--etcd-ca={{ if index .Application.metadata.annotations "tenantry.io/tls-secret" }}/tls/ca.crt{{ end }}'
        - '--etcd-cert={{ if index .Application.metadata.annotations "tenantry.io/tls-secret" }}/tls/tls.crt{{ end }}'
        - '--etcd-key={{ if index .Application.metadata.annotations "tenantry.io/tls-secret" }}/tls/tls.key{{ end }}'
        env:
        - name: ETCDCTL_USER
          valueFrom:
            secretKeyRef:
              name: '{{ index .Application.metadata.annotations "tenantry.io/password-secret" | default .Release.Name }}'
              key: ETCDCTL_USER
              optional: true
        resources:
          requests: {cpu: 100m, memory: 96Mi}
          # A restore holds every key, but no value, in memory.
          limits: {cpu: '1', memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tls, mountPath: /tls, readOnly: true}
        - {name: snapshot, mountPath: /tmp}
      volumes:
      - name: tls
        secret:
          secretName: '{{ index .Application.metadata.annotations "tenantry.io/tls-secret" | default "none" }}'
          optional: true
      - {name: snapshot, emptyDir: {}}
