apiVersion: v2
name: tenantry
description: Meters tenants, backs them up over proven paths and keeps Grafana tokens alive
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
