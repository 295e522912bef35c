# Made by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backuppolicies.tenantry.io
spec:
  group: tenantry.io
  names:
    kind: BackupPolicy
    plural: backuppolicies
    singular: backuppolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Protected")].status
      name: Protected
      type: string
    - jsonPath: .status.applications
      name: Applications
      type: integer
    - jsonPath: .status.unprotected
      name: Unprotected
      type: integer
    - jsonPath: .status.overdue
      name: Overdue
      type: integer
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Makes a Plan for each application that it selects.
        properties:
          spec:
            description: Which applications are backed up, how often, and for how long.
            properties:
              applicationKinds:
                default: []
                description: The default is every kind that the class has a strategy for.
                items:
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
                type: array
              applicationSelector:
                description: Selects applications by their labels. The default is all.
                nullable: true
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          nullable: true
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    nullable: true
                    type: object
                type: object
              backupClassName:
                type: string
              drillEvery:
                description: >-
                  How often the newest Backup of each application is drilled, such as 7d. The
                  default is the class's.
                nullable: true
                type: string
              maxBackupAge:
                description: |-
                  An application whose newest good Backup is older than this, such as 26h, is overdue. The
                  default is an hour after a slot of the schedule.
                nullable: true
                type: string
              namespaceSelector:
                description: Selects namespaces by their labels. An empty selector takes all of them.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          nullable: true
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    nullable: true
                    type: object
                type: object
              retention:
                description: In place of the class's retention.
                nullable: true
                properties:
                  keepDaily:
                    format: int32
                    nullable: true
                    type: integer
                  keepHourly:
                    format: int32
                    nullable: true
                    type: integer
                  keepLast:
                    format: int32
                    nullable: true
                    type: integer
                  keepMonthly:
                    format: int32
                    nullable: true
                    type: integer
                  keepWeekly:
                    format: int32
                    nullable: true
                    type: integer
                  maxAge:
                    nullable: true
                    type: string
                type: object
              schedule:
                description: A cron expression, as in a Plan.
                type: string
              suspend:
                default: false
                description: Suspends its Plans.
                type: boolean
            required:
            - backupClassName
            - namespaceSelector
            - schedule
            type: object
          status:
            nullable: true
            properties:
              applications:
                description: How many it selects. The counts are absent while they are not known.
                format: int64
                nullable: true
                type: integer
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
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              overdue:
                description: How many have no good Backup that is recent enough.
                format: int64
                nullable: true
                type: integer
              problems:
                default: []
                description: The first 200 of both.
                items:
                  properties:
                    application:
                      description: KIND/NAME.
                      type: string
                    message:
                      type: string
                    namespace:
                      type: string
                    reason:
                      description: Unprotected or Overdue.
                      type: string
                  required:
                  - application
                  - message
                  - namespace
                  - reason
                  type: object
                type: array
              unprotected:
                description: How many have no Plan that can run.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: BackupPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
