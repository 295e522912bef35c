# Made by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcds.strategy.backups.cozystack.io
spec:
  group: strategy.backups.cozystack.io
  names:
    kind: Etcd
    plural: etcds
    singular: etcd
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.destination.s3.bucket
      name: Bucket
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Has etcd-operator take a snapshot.
        properties:
          spec:
            properties:
              template:
                properties:
                  destination:
                    properties:
                      s3:
                        properties:
                          bucket:
                            type: string
                          credentialsSecretRef:
                            description: An object in the same namespace.
                            properties:
                              name:
                                default: ""
                                type: string
                            type: object
                            x-kubernetes-map-type: atomic
                          endpoint:
                            description: A URL. Its certificate must be publicly trusted.
                            type: string
                          forcePathStyle:
                            nullable: true
                            type: boolean
                          key:
                            description: A folder within NAMESPACE/APPLICATION/, which is the default.
                            nullable: true
                            type: string
                          region:
                            nullable: true
                            type: string
                        required:
                        - bucket
                        - credentialsSecretRef
                        - endpoint
                        type: object
                    required:
                    - s3
                    type: object
                required:
                - destination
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
        title: Etcd
        type: object
    served: true
    storage: true
    subresources:
      status: {}
