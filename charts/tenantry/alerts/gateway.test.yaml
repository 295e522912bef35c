rule_files: [gateway.yaml]
tests:
- name: healthy, with a few failures and an uploader that asks for what is not served
  interval: 1m
  input_series:
  - series: tenantry_gateway_store_configured{job="tenantry-gateway-metrics", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_gateway_requests_total{job="tenantry-gateway-metrics", namespace="tenantry", tenant="a", result="ok"}
    values: 0+100x120
  - series: tenantry_gateway_requests_total{job="tenantry-gateway-metrics", namespace="tenantry", tenant="a", result="failed"}
    values: 0+1x120
  - series: tenantry_watch_up{job="tenantry-gateway-metrics", namespace="tenantry", resource="secrets"}
    values: 1+0x120
  - series: tenantry_gateway_keys{job="tenantry-gateway-metrics", namespace="tenantry", state="unusable"}
    values: 0+0x120
  - series: tenantry_gateway_denials_total{job="tenantry-gateway-metrics", namespace="tenantry", tenant="a", reason="operation"}
    values: 0+1x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples: []
- name: failing
  interval: 1m
  input_series:
  - series: tenantry_gateway_store_configured{job="tenantry-gateway-metrics", namespace="tenantry"}
    values: 0+0x120
  - series: tenantry_gateway_requests_total{job="tenantry-gateway-metrics", namespace="tenantry", tenant="a", result="ok"}
    values: 0+100x120
  - series: tenantry_gateway_requests_total{job="tenantry-gateway-metrics", namespace="tenantry", tenant="a", result="failed"}
    values: 0+50x120
  - series: tenantry_watch_up{job="tenantry-gateway-metrics", namespace="tenantry", resource="secrets"}
    values: 0+0x120
  - series: tenantry_gateway_keys{job="tenantry-gateway-metrics", namespace="tenantry", state="unusable"}
    values: 1+0x120
  - series: tenantry_gateway_denials_total{job="tenantry-gateway-metrics", namespace="tenantry", tenant="a", reason="outside_prefix"}
    values: 0+1x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryGatewayDown"}', value: 1}
    - {labels: '{alertname="TenantryGatewayRequestsFail"}', value: 1}
    - {labels: '{alertname="TenantryGatewayCannotWatch"}', value: 1}
    - {labels: '{alertname="TenantryGatewayKeysUnusable"}', value: 1}
    - {labels: '{alertname="TenantryGatewayDeniesTenant"}', value: 1}
- name: absent
  interval: 1m
  input_series:
  - series: tenantry_build_info{job="tenantry-gateway-metrics", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryGatewayDown"}', value: 1}
