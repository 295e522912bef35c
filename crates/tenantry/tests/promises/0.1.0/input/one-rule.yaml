groups:
- name: backups
  rules:
  - alert: BackupOverdue
    expr: time() - (last_success{job="backup"} or vector(0)) > 3600
    for: 5m
    labels:
      severity: page
