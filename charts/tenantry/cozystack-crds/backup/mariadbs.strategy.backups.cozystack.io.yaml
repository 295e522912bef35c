# Made by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mariadbs.strategy.backups.cozystack.io
spec:
  group: strategy.backups.cozystack.io
  names:
    kind: MariaDB
    plural: mariadbs
    singular: mariadb
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.storage.s3.bucket
      name: Bucket
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Has mariadb-operator take a dump.
        properties:
          spec:
            properties:
              template:
                properties:
                  compression:
                    nullable: true
                    type: string
                  databases:
                    items:
                      type: string
                    nullable: true
                    type: array
                  logLevel:
                    nullable: true
                    type: string
                  maxRetention:
                    description: mariadb-operator's own. Its default is 30 days.
                    nullable: true
                    type: string
                  storage:
                    description: One of its three fields.
                    properties:
                      persistentVolumeClaim:
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      s3:
                        nullable: true
                        properties:
                          accessKeyIdSecretKeyRef:
                            properties:
                              key:
                                type: string
                              name:
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          bucket:
                            type: string
                          endpoint:
                            description: HOST[:PORT].
                            type: string
                          prefix:
                            description: A folder within NAMESPACE/APPLICATION/, which is the default.
                            nullable: true
                            type: string
                          region:
                            nullable: true
                            type: string
                          secretAccessKeySecretKeyRef:
                            properties:
                              key:
                                type: string
                              name:
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          sessionTokenSecretKeyRef:
                            nullable: true
                            properties:
                              key:
                                type: string
                              name:
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          tls:
                            nullable: true
                            properties:
                              caSecretKeyRef:
                                nullable: true
                                properties:
                                  key:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                              enabled:
                                nullable: true
                                type: boolean
                            type: object
                        required:
                        - accessKeyIdSecretKeyRef
                        - bucket
                        - endpoint
                        - secretAccessKeySecretKeyRef
                        type: object
                      volume:
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                required:
                - storage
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
        title: MariaDB
        type: object
    served: true
    storage: true
    subresources:
      status: {}
