# Made by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backupjobs.backups.cozystack.io
spec:
  group: backups.cozystack.io
  names:
    kind: BackupJob
    plural: backupjobs
    singular: backupjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.applicationRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.applicationRef.name
      name: Application
      type: string
    - jsonPath: .spec.backupClassName
      name: Class
      type: string
    - jsonPath: .status.conditions[?(@.type=="Failed")].reason
      name: Failure
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One attempt at a backup. Success leaves a Backup of the same name.
        properties:
          spec:
            description: What to back up.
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
              backupClassName:
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: backupClassName is immutable
                  rule: self == oldSelf
              planRef:
                description: The Plan that made it.
                nullable: true
                properties:
                  name:
                    default: ""
                    type: string
                type: object
                x-kubernetes-map-type: atomic
            required:
            - applicationRef
            - backupClassName
            type: object
          status:
            nullable: true
            properties:
              backupRef:
                description: An object in the same namespace.
                nullable: true
                properties:
                  name:
                    default: ""
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              completedAt:
                format: date-time
                nullable: true
                type: string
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
              message:
                description: What it waits for, or how it ended.
                nullable: true
                type: string
              phase:
                description: Pending, Running, Succeeded or Failed. The last two are final.
                nullable: true
                type: string
              startedAt:
                format: date-time
                nullable: true
                type: string
            type: object
        title: BackupJob
        type: object
    selectableFields:
    - jsonPath: .spec.applicationRef.apiGroup
    - jsonPath: .spec.applicationRef.kind
    - jsonPath: .spec.applicationRef.name
    served: true
    storage: true
    subresources:
      status: {}
