# Made by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backups.backups.cozystack.io
spec:
  group: backups.cozystack.io
  names:
    kind: Backup
    plural: backups
    singular: backup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.applicationRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.applicationRef.name
      name: Application
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Verified")].status
      name: Verified
      type: string
    - jsonPath: .status.conditions[?(@.type=="Restorable")].status
      name: Restorable
      type: string
    - jsonPath: .status.conditions[?(@.type=="Suspect")].status
      name: Suspect
      type: string
    - jsonPath: .status.artifact.sizeBytes
      name: Bytes
      type: integer
    - jsonPath: .spec.takenAt
      name: Taken
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.planRef.name
      name: Plan
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A backup that was taken. It outlives its job and its Plan.
        properties:
          spec:
            description: What was backed up, how and when.
            properties:
              applicationRef:
                description: An application in the same namespace.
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
              driverMetadata:
                additionalProperties:
                  type: string
                description: What the driver needs for a restore.
                type: object
              planRef:
                description: An object in the same namespace.
                nullable: true
                properties:
                  name:
                    default: ""
                    type: string
                type: object
                x-kubernetes-map-type: atomic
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
              takenAt:
                format: date-time
                type: string
            required:
            - applicationRef
            - strategyRef
            - takenAt
            type: object
          status:
            nullable: true
            properties:
              artifact:
                nullable: true
                properties:
                  checksum:
                    description: ALGORITHM:HEX.
                    nullable: true
                    type: string
                  sizeBytes:
                    format: int64
                    nullable: true
                    type: integer
                  uri:
                    type: string
                required:
                - uri
                type: object
              conditions:
                description: >-
                  Verified says what was found in the bucket, Restorable what a drill found, and
                  Suspect whether it counts.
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
              phase:
                description: Pending, Ready or Failed.
                nullable: true
                type: string
              underlyingResources:
                description: What the driver saved of the application.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
        title: Backup
        type: object
    selectableFields:
    - jsonPath: .spec.applicationRef.apiGroup
    - jsonPath: .spec.applicationRef.kind
    - jsonPath: .spec.applicationRef.name
    served: true
    storage: true
