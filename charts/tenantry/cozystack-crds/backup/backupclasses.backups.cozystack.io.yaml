# Made by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backupclasses.backups.cozystack.io
spec:
  group: backups.cozystack.io
  names:
    kind: BackupClass
    plural: backupclasses
    singular: backupclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.strategies[0].application.kind
      name: First-Kind
      type: string
    - jsonPath: .spec.strategies[0].strategyRef.name
      name: First-Strategy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What tenants name to get a backup.
        properties:
          spec:
            description: A strategy for each kind of application.
            properties:
              strategies:
                description: The first entry for an application's group and kind is used.
                items:
                  properties:
                    application:
                      properties:
                        apiGroup:
                          description: The default is apps.cozystack.io.
                          nullable: true
                          type: string
                        kind:
                          type: string
                      required:
                      - kind
                      type: object
                    parameters:
                      additionalProperties:
                        type: string
                      description: >-
                        The template's .Parameters. Those under tenantry.io/ set deadlines and
                        retention.
                      type: object
                    strategyRef:
                      description: A strategy, which has no namespace.
                      properties:
                        apiGroup:
                          description: >-
                            For an application, the default is apps.cozystack.io, and core is the core
                            group.
                          nullable: true
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                      x-kubernetes-map-type: atomic
                  required:
                  - application
                  - strategyRef
                  type: object
                type: array
            required:
            - strategies
            type: object
          status:
            nullable: true
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
            type: object
        title: BackupClass
        type: object
    served: true
    storage: true
    subresources:
      status: {}
