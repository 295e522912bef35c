# CronJob -> Secret -> PushSecret -> outside store -> ExternalSecret -> Reloader -> client
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- cronjob.yaml
- push.yaml
- client.yaml
- alert.yaml
images:
- name: tenantry
  newName: registry.example.org/tenantry
  newTag: 0.1.0
