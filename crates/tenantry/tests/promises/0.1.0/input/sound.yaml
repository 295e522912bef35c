groups:
- name: backups
  rules:
  - alert: BackupMissingOrOverdue
    expr: absent(last_success{job="backup"}) or (time() - last_success{job="backup"} > 3600)
    for: 5m
    labels:
      severity: page
