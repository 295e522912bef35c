{{- if .Values.backup.enabled }}
{{- $name := include "tenantry.gateway.name" . }}
{{- $ingress := (include "tenantry.gateway.values" . | fromYaml).ingress }}
apiVersion: v1
kind: Service
metadata:
  {{- include "tenantry.gateway.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "tenantry.gateway.selector" . | nindent 4 }}
  ports:
  - {name: https, port: 8443, targetPort: https, appProtocol: https}
  {{- if include "tenantry.gateway.plainHTTP" . }}
  - {name: http, port: 8333, targetPort: http}
  {{- end }}
---
{{/* Apart from the Service that tenants use, because the metrics name every tenant. */ -}}
apiVersion: v1
kind: Service
metadata:
  {{- set (include "tenantry.metadata" . | fromYaml) "name" (printf "%s-metrics" $name) | toYaml | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "tenantry.gateway.selector" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
{{- if $ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "tenantry.gateway.metadata" . | nindent 2 }}
  {{- /* ingress-nginx would otherwise refuse a body over 1 MiB, and spool each to disk. */}}
  {{- $annotations := dict }}
  {{- range $setting, $value := dict "backend-protocol" "HTTPS" "proxy-body-size" "0" "proxy-request-buffering" "off" "proxy-buffering" "off" "proxy-read-timeout" "200" }}
  {{- $_ := set $annotations (printf "nginx.ingress.kubernetes.io/%s" $setting) $value }}
  {{- end }}
  annotations:
    {{- mergeOverwrite $annotations ($ingress.annotations | default dict) | toYaml | nindent 4 }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
  - hosts: [{{ quote $ingress.host }}]
    secretName: {{ $ingress.tlsSecretName | default (printf "%s-ingress-tls" $name) | quote }}
  rules:
  - host: {{ quote $ingress.host }}
    http:
      paths:
      - path: /
        pathType: Prefix
        backend:
          service: {name: {{ $name }}, port: {name: https}}
{{- end }}
{{- end }}
