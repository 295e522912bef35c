# Made by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: restorejobs.backups.cozystack.io
spec:
  group: backups.cozystack.io
  names:
    kind: RestoreJob
    plural: restorejobs
    singular: restorejob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.backupRef.name
      name: Backup
      type: string
    - jsonPath: .spec.targetApplicationRef.name
      name: Onto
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
        description: One attempt at a restore. It replaces the target's data.
        properties:
          spec:
            description: Which Backup to restore, and onto what.
            properties:
              backupRef:
                description: An object in the same namespace.
                properties:
                  name:
                    default: ""
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              options:
                description: Such as restoreTimeoutSeconds, skipVerification and recoveryTime.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targetApplicationRef:
                description: The default, field by field, is the application that was backed up.
                nullable: true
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
            - backupRef
            type: object
          status:
            nullable: true
            properties:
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
        title: RestoreJob
        type: object
    served: true
    storage: true
    subresources:
      status: {}
