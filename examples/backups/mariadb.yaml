# Backups of a MariaDB that runs as a plain StatefulSet. The operator needs --agent-image.
# docs/backups/databases.md has the annotations that the StatefulSet may carry.
apiVersion: backups.cozystack.io/v1alpha1
kind: BackupClass
metadata: {name: mariadb}
spec:
  strategies:
  - application: {apiGroup: apps, kind: StatefulSet}
    strategyRef: {apiGroup: strategy.backups.cozystack.io, kind: Job, name: mariadb}
---
apiVersion: strategy.backups.cozystack.io/v1alpha1
kind: Job
metadata:
  name: mariadb
  annotations: {tenantry.io/agent-container: agent, tenantry.io/drill-engine: mariadb}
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
      initContainers:
      - name: install
        image: '{{ .Agent.Image }}'
        command: [/usr/local/bin/tenantry, agent, install, /agent]
        resources:
          requests: {cpu: 100m, memory: 96Mi}
          limits: {cpu: '1', memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: agent, mountPath: /agent}
      containers:
      - name: agent
        # The server's own image, so that mariadb-dump has the server's version. It gets the tenant's key to the bucket:
        # set the parameter `image` if tenants may choose images but may not read their Secrets.
        image: '{{ index .Parameters "image" | default (index .Application.spec.template.spec.containers 0 "image") }}'
        command: [/agent/tenantry, agent, '{{ .Mode }}', --engine=mariadb]
        env:
        - name: MYSQL_HOST
          value: >-
            {{ if index .Application.metadata.annotations "tenantry.io/host" -}}
            {{ index .Application.metadata.annotations "tenantry.io/host" }}
            {{- else -}}
            {{ .Release.Name }}-0.{{ .Application.spec.serviceName }}
            {{- end }}
        - name: MYSQL_USER
          value: '{{ index .Application.metadata.annotations "tenantry.io/user" | default "root" }}'
        - name: MYSQL_PWD
          valueFrom:
            secretKeyRef:
              name: '{{ index .Application.metadata.annotations "tenantry.io/password-secret" | default .Release.Name }}'
              key: MARIADB_ROOT_PASSWORD
        - {name: SSL_CERT_FILE, value: /agent/ca-certificates.crt}
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {cpu: '1', memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: agent, mountPath: /agent, readOnly: true}
      volumes:
      - {name: agent, emptyDir: {}}
