# Backups of a MongoDB that runs as a plain StatefulSet. The operator needs --agent-image.
# docs/backups/databases.md has the annotations that the StatefulSet may carry.
apiVersion: backups.cozystack.io/v1alpha1
kind: BackupClass
metadata: {name: mongodb}
spec:
  strategies:
  - application: {apiGroup: apps, kind: StatefulSet}
    strategyRef: {apiGroup: strategy.backups.cozystack.io, kind: Job, name: mongodb}
---
apiVersion: strategy.backups.cozystack.io/v1alpha1
kind: Job
metadata:
  name: mongodb
  annotations: {tenantry.io/agent-container: agent, tenantry.io/drill-engine: mongodb}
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
        # The server's own image, which has mongodump and mongorestore. It gets the tenant's key to the bucket:
        # set the parameter `image` if tenants may choose images but may not read their Secrets.
        image: '{{ index .Parameters "image" | default (index .Application.spec.template.spec.containers 0 "image") }}'
        command: [/agent/tenantry, agent, '{{ .Mode }}', --engine=mongodb]
        env:
        - name: MONGODB_URI
          value: >-
            {{ if index .Application.metadata.annotations "tenantry.io/url" -}}
            {{ index .Application.metadata.annotations "tenantry.io/url" }}
            {{- else -}}
            mongodb://{{ .Release.Name }}-0.{{ .Application.spec.serviceName }}/
            {{- end }}
        - name: MONGODB_USER
          valueFrom:
            secretKeyRef:
              name: '{{ index .Application.metadata.annotations "tenantry.io/password-secret" | default .Release.Name }}'
              key: MONGO_INITDB_ROOT_USERNAME
              optional: true
        - name: MONGODB_PASSWORD
          valueFrom:
            secretKeyRef:
              name: '{{ index .Application.metadata.annotations "tenantry.io/password-secret" | default .Release.Name }}'
              key: MONGO_INITDB_ROOT_PASSWORD
              optional: true
        - {name: SSL_CERT_FILE, value: /agent/ca-certificates.crt}
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {cpu: '1', memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: agent, mountPath: /agent, readOnly: true}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - {name: agent, emptyDir: {}}
      - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
