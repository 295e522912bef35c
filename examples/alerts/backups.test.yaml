# The faulty backup alert beside the corrected one: promtool test rules backups.test.yaml
rule_files:
- rules/backups.yaml
- corrected/backups.yaml
evaluation_interval: 1m
tests:
- name: healthy
  interval: 1m
  input_series:
  - series: last_success{job="backup"}
    values: 0+60x120
  alert_rule_test:
  - eval_time: 2h
    alertname: BackupOverdue
    exp_alerts:
    # The false alarm, which has no job.
    - exp_labels: {severity: page}
  - eval_time: 2h
    alertname: BackupMissingOrOverdue
    exp_alerts: []
- name: stale
  interval: 1m
  input_series:
  - series: last_success{job="backup"}
    values: 60+0x120
  alert_rule_test:
  - eval_time: 2h
    alertname: BackupOverdue
    exp_alerts:
    - exp_labels: {severity: page}
    - exp_labels: {severity: page, job: backup}
  - eval_time: 2h
    alertname: BackupMissingOrOverdue
    exp_alerts:
    - exp_labels: {severity: page, job: backup}
- name: absent
  interval: 1m
  input_series: []
  alert_rule_test:
  - eval_time: 2h
    alertname: BackupOverdue
    exp_alerts:
    - exp_labels: {severity: page}
  - eval_time: 2h
    alertname: BackupMissingOrOverdue
    exp_alerts:
    - exp_labels: {severity: page, job: backup}
