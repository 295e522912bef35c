# Made by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cnpgs.strategy.backups.cozystack.io
spec:
  group: strategy.backups.cozystack.io
  names:
    kind: CNPG
    plural: cnpgs
    singular: cnpg
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.barmanObjectStore.destinationPath
      name: Destination
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Has CloudNativePG take a base backup.
        properties:
          spec:
            properties:
              template:
                properties:
                  barmanObjectStore:
                    properties:
                      data:
                        nullable: true
                        properties:
                          compression:
                            nullable: true
                            type: string
                          encryption:
                            nullable: true
                            type: string
                          jobs:
                            format: int32
                            nullable: true
                            type: integer
                        type: object
                      destinationPath:
                        description: s3://BUCKET/NAMESPACE/APPLICATION/, or a folder within it.
                        type: string
                      endpointCA:
                        nullable: true
                        properties:
                          key:
                            description: The default is ca.crt.
                            nullable: true
                            type: string
                          secretRef:
                            description: An object in the same namespace.
                            properties:
                              name:
                                default: ""
                                type: string
                            type: object
                            x-kubernetes-map-type: atomic
                        required:
                        - secretRef
                        type: object
                      endpointURL:
                        nullable: true
                        type: string
                      retentionPolicy:
                        description: Barman's own, such as 30d.
                        nullable: true
                        type: string
                      s3Credentials:
                        nullable: true
                        properties:
                          accessKeyIDKey:
                            description: The default is AWS_ACCESS_KEY_ID.
                            nullable: true
                            type: string
                          secretAccessKeyKey:
                            description: The default is AWS_SECRET_ACCESS_KEY.
                            nullable: true
                            type: string
                          secretRef:
                            description: An object in the same namespace.
                            properties:
                              name:
                                default: ""
                                type: string
                            type: object
                            x-kubernetes-map-type: atomic
                        required:
                        - secretRef
                        type: object
                      wal:
                        nullable: true
                        properties:
                          compression:
                            nullable: true
                            type: string
                          encryption:
                            nullable: true
                            type: string
                        type: object
                    required:
                    - destinationPath
                    type: object
                  serverName:
                    description: >-
                      The cluster's folder below destinationPath, unless it already archives to
                      another.
                    nullable: true
                    type: string
                required:
                - barmanObjectStore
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
        title: CNPG
        type: object
    served: true
    storage: true
    subresources:
      status: {}
