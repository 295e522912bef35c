# Made by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: plans.backups.cozystack.io
spec:
  group: backups.cozystack.io
  names:
    kind: Plan
    plural: plans
    singular: plan
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.applicationRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.applicationRef.name
      name: Application
      type: string
    - jsonPath: .spec.backupClassName
      name: Class
      type: string
    - jsonPath: .spec.schedule.cron
      name: Schedule
      type: string
    - jsonPath: .status.conditions[?(@.type=="Scheduled")].reason
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="BackedUp")].status
      name: Backed-Up
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Scheduled")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Makes BackupJobs on a schedule.
        properties:
          spec:
            description: What to back up, and when.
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
                type: string
              schedule:
                properties:
                  cron:
                    description: Five fields, or @daily and the like. In UTC, unless it starts with CRON_TZ=ZONE.
                    nullable: true
                    type: string
                  type:
                    description: Only cron, which is the default.
                    nullable: true
                    type: string
                type: object
            required:
            - applicationRef
            - backupClassName
            - schedule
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
        title: Plan
        type: object
    selectableFields:
    - jsonPath: .spec.applicationRef.apiGroup
    - jsonPath: .spec.applicationRef.kind
    - jsonPath: .spec.applicationRef.name
    served: true
    storage: true
    subresources:
      status: {}
