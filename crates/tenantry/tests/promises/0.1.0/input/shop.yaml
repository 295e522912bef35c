# An application, and a class that backs up the file `data` of the folder that its pod runs in.
{apiVersion: v1, kind: Namespace, metadata: {name: platform}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db}]}
---
apiVersion: strategy.backups.cozystack.io/v1alpha1
kind: Job
metadata:
  name: file
  annotations: {tenantry.io/agent-container: dump}
spec:
  template:
    spec:
      containers:
      - name: dump
        image: "{{ .Agent.Image }}"
        command:
        - sh
        - -c
        - >-
          "$TENANTRY" agent {{ .Mode }} --report report -- sh -c
          'cat {{ if .Backup }}>{{ end }}{{ .Parameters.file }}'
---
apiVersion: backups.cozystack.io/v1alpha1
kind: BackupClass
metadata: {name: file}
spec:
  strategies:
  - application: {apiGroup: apps, kind: StatefulSet}
    strategyRef: {apiGroup: strategy.backups.cozystack.io, kind: Job, name: file}
    parameters: {file: data, tenantry.io/keep-last: "5"}
