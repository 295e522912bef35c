# Made by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: foundationdbs.strategy.backups.cozystack.io
spec:
  group: strategy.backups.cozystack.io
  names:
    kind: FoundationDB
    plural: foundationdbs
    singular: foundationdb
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.blobStoreConfiguration.bucket
      name: Bucket
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Runs FoundationDB's backup agents.
        properties:
          spec:
            properties:
              template:
                properties:
                  agentCount:
                    format: int32
                    nullable: true
                    type: integer
                  backupDeploymentPodTemplateSpec:
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  blobStoreConfiguration:
                    properties:
                      accountName:
                        description: "[KEY@]HOST[:PORT]."
                        type: string
                      backupName:
                        description: Within NAMESPACE/APPLICATION/. The default differs for each job.
                        nullable: true
                        type: string
                      bucket:
                        nullable: true
                        type: string
                      urlParameters:
                        items:
                          type: string
                        nullable: true
                        type: array
                    required:
                    - accountName
                    type: object
                  customParameters:
                    items:
                      type: string
                    nullable: true
                    type: array
                  encryptionKeyPath:
                    nullable: true
                    type: string
                  snapshotPeriodSeconds:
                    format: int32
                    nullable: true
                    type: integer
                required:
                - blobStoreConfiguration
                type: object
            required:
            - template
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
        title: FoundationDB
        type: object
    served: true
    storage: true
    subresources:
      status: {}
