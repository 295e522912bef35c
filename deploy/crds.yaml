# Made by `cargo xtask generate`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadmonitors.cozystack.io
spec:
  group: cozystack.io
  names:
    kind: WorkloadMonitor
    plural: workloadmonitors
    singular: workloadmonitor
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kind
      name: Kind
      type: string
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .spec.minReplicas
      name: MinReplicas
      type: integer
    - jsonPath: .status.availableReplicas
      name: Available
      type: integer
    - jsonPath: .status.observedReplicas
      name: Observed
      type: integer
    - jsonPath: .status.operational
      name: Operational
      type: boolean
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Selects pods, volume claims, LoadBalancer Services and bucket claims in its
          namespace. Each gets a Workload.
        properties:
          spec:
            description: Which objects are metered, and as what.
            properties:
              kind:
                description: The application, such as postgres. Copied to each Workload.
                nullable: true
                type: string
              minReplicas:
                description: With fewer ready pods than this, the monitor is not operational.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              replicas:
                description: How many pods are wanted, for display.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              selector:
                additionalProperties:
                  type: string
                description: >-
                  The labels that an object must have. An empty selector takes whatever no other
                  monitor does.
                type: object
              type:
                description: The role within the application, such as replica. Copied to each Workload.
                nullable: true
                type: string
              version:
                description: The application's version, for display.
                nullable: true
                type: string
            required:
            - selector
            type: object
          status:
            description: The selected pods' health.
            nullable: true
            properties:
              availableReplicas:
                description: How many of them are ready.
                format: int32
                nullable: true
                type: integer
              observedReplicas:
                description: How many pods the selector matches.
                format: int32
                nullable: true
                type: integer
              operational:
                description: False only while fewer pods are ready than spec.minReplicas.
                nullable: true
                type: boolean
            type: object
        title: WorkloadMonitor
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.cozystack.io
spec:
  group: cozystack.io
  names:
    kind: Workload
    plural: workloads
    singular: workload
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.kind
      name: Kind
      type: string
    - jsonPath: .status.type
      name: Type
      type: string
    - jsonPath: .status.resources.cpu
      name: CPU
      type: string
    - jsonPath: .status.resources.memory
      name: Memory
      type: string
    - jsonPath: .status.operational
      name: Operational
      type: boolean
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          What one pod, volume claim, LoadBalancer Service or bucket claim holds now.
          Written by the meter.
        properties:
          status:
            description: What the object holds, and as what it is billed.
            nullable: true
            properties:
              kind:
                description: The monitor's spec.kind.
                type: string
              operational:
                description: >-
                  Whether the pod is ready, the claim is bound or provisioned, or the Service has
                  an address.
                nullable: true
                type: boolean
              resources:
                additionalProperties:
                  pattern: >-
                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Amounts by resource. One that is unknown is absent, never 0.
                type: object
              type:
                description: The monitor's spec.type.
                nullable: true
                type: string
            required:
            - kind
            - resources
            type: object
        title: Workload
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sharedservices.tenantry.io
spec:
  group: tenantry.io
  names:
    kind: SharedService
    plural: sharedservices
    singular: sharedservice
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Allowed")].status
      name: Allowed
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reached")].status
      name: Reached
      type: string
    - jsonPath: .status.open
      name: Open
      type: integer
    - jsonPath: .status.opened
      name: Opened
      type: integer
    - jsonPath: .status.blocked
      name: Blocked
      type: integer
    - jsonPath: .status.depends
      name: Depends
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A service that tenants must be able to reach, such as the backup bucket.
        properties:
          metadata:
            properties:
              name:
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
            type: object
          spec:
            description: Who needs the service, and where it can be reached.
            properties:
              consumers:
                description: "The namespaces that need the service: those selected, and those named."
                properties:
                  namespaceSelector:
                    description: Selects namespaces by their labels. An empty selector takes all of them.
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
                  namespaces:
                    default: []
                    description: Namespaces by name.
                    items:
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    type: array
                type: object
              endpoints:
                description: In order of preference. Each tenant gets the first that works for it.
                items:
                  description: One way to the service.
                  properties:
                    ca:
                      description: Where to find the private CA that signed the endpoint's certificate, as PEM.
                      nullable: true
                      properties:
                        key:
                          default: ca.crt
                          type: string
                        kind:
                          default: Secret
                          enum:
                          - Secret
                          - ConfigMap
                          type: string
                        name:
                          type: string
                        namespace:
                          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
                    controllerNamespace:
                      description: Where the ingress controller runs, if not in `namespace`.
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    namespace:
                      description: |-
                        The namespace whose Ingress or Service has this host or address. Without it, a host that
                        is not a Service's name is outside the cluster.
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    url:
                      description: >-
                        What clients dial, without a user or password. Write a Service as
                        NAME.NAMESPACE.svc.
                      maxLength: 512
                      pattern: ^[A-Za-z][A-Za-z0-9+.-]*://[^@]+$
                      type: string
                  required:
                  - url
                  type: object
                maxItems: 8
                minItems: 1
                type: array
              open:
                default: false
                description: >-
                  Write the network policies that open the path. Without it, a blocked path is
                  only reported.
                type: boolean
              probe:
                description: >-
                  Try the endpoints from a pod in each consumer. One that fails moves it to the
                  next endpoint.
                nullable: true
                properties:
                  interval:
                    description: "How often each consumer is probed: 1h unless given, and at least 1m."
                    nullable: true
                    type: string
                  protocol:
                    enum:
                    - s3
                    - http
                    - tcp
                    type: string
                  secret:
                    description: |-
                      For s3, the Secret in each consumer that has the bucket and its keys: cozy-backups-creds
                      unless given. Where it is absent, the probe ends after HTTP.
                    nullable: true
                    type: string
                required:
                - protocol
                type: object
            required:
            - consumers
            - endpoints
            type: object
          status:
            description: >-
              What network policy allows, and apart from that what pods did. The counts are
              absent while they are unknown.
            nullable: true
            properties:
              blocked:
                description: Consumers that reach no endpoint.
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
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                nullable: true
                type: array
              depends:
                description: Consumers for which the cluster's objects do not settle it.
                format: int64
                nullable: true
                type: integer
              endpoints:
                description: In the order of spec.endpoints.
                items:
                  properties:
                    ignoredClaims:
                      description: >-
                        The first few objects of other namespaces that claim its host or address. They
                        open nothing.
                      items:
                        type: string
                      type: array
                    problem:
                      description: Why it is not known where the URL leads.
                      nullable: true
                      type: string
                    url:
                      type: string
                  required:
                  - url
                  type: object
                nullable: true
                type: array
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              open:
                description: Consumers that reach an endpoint without any policy of tenantry's.
                format: int64
                nullable: true
                type: integer
              opened:
                description: Consumers that reach an endpoint through a policy of tenantry's.
                format: int64
                nullable: true
                type: integer
              probes:
                description: "With spec.probe: consumers whose pods fared alike at an endpoint, the worst first."
                items:
                  properties:
                    count:
                      format: int64
                      type: integer
                    endpoint:
                      type: string
                    failed:
                      enum:
                      - dns
                      - tcp
                      - tls
                      - http
                      - credentials
                      - write
                      - read
                      - delete
                      - null
                      nullable: true
                      type: string
                    message:
                      description: What failed, or why no pod has tried.
                      nullable: true
                      type: string
                    namespaces:
                      description: The first few of them.
                      items:
                        type: string
                      type: array
                    oldest:
                      description: When the oldest of these probes began.
                      nullable: true
                      type: string
                    passed:
                      description: >-
                        The steps that succeeded. One that is neither here nor under `failed` was not
                        tried.
                      items:
                        enum:
                        - dns
                        - tcp
                        - tls
                        - http
                        - credentials
                        - write
                        - read
                        - delete
                        type: string
                      type: array
                    reason:
                      enum:
                      - NameNotResolved
                      - ConnectionTimedOut
                      - ConnectionRefused
                      - NoRoute
                      - PlainHttpToTlsPort
                      - TlsToPlainPort
                      - UnknownCa
                      - BadCertificate
                      - HandshakeFailed
                      - NoHttpAnswer
                      - ServerError
                      - CredentialsRefused
                      - NoSuchBucket
                      - WriteFailed
                      - ReadFailed
                      - ReadDiffers
                      - DeleteFailed
                      - null
                      nullable: true
                      type: string
                    result:
                      enum:
                      - failed
                      - untested
                      - partial
                      - passed
                      type: string
                  required:
                  - count
                  - endpoint
                  - namespaces
                  - result
                  type: object
                nullable: true
                type: array
              tenants:
                description: Consumers that fare alike, the worst first. Metrics and Events name every one.
                items:
                  properties:
                    blockedBy:
                      description: Any of dns, egress and ingress.
                      items:
                        type: string
                      type: array
                    count:
                      format: int64
                      type: integer
                    endpoint:
                      description: The chosen endpoint. Absent if none is known to work.
                      nullable: true
                      type: string
                    message:
                      description: The details, for the first of the namespaces.
                      nullable: true
                      type: string
                    namespaces:
                      description: The first few of them.
                      items:
                        type: string
                      type: array
                    reason:
                      description: Why a path is in its state.
                      enum:
                      - Allowed
                      - PolicyWritten
                      - Opening
                      - NoAllowRule
                      - CannotBeOpened
                      - NameTaken
                      - Unsure
                      - Unresolved
                      type: string
                    state:
                      enum:
                      - blocked
                      - depends
                      - opened
                      - open
                      type: string
                  required:
                  - count
                  - namespaces
                  - reason
                  - state
                  type: object
                nullable: true
                type: array
            type: object
        required:
        - spec
        title: SharedService
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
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
  - name: v1alpha1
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
                      description: An application in the same namespace, or a strategy.
                      properties:
                        apiGroup:
                          description: For an application, the default is apps.cozystack.io.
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
---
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
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Makes BackupJobs on a schedule.
        properties:
          spec:
            description: What to back up, and when.
            properties:
              applicationRef:
                description: An application in the same namespace, or a strategy.
                properties:
                  apiGroup:
                    description: For an application, the default is apps.cozystack.io.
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
---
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
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One attempt at a backup. Success leaves a Backup of the same name.
        properties:
          spec:
            description: What to back up.
            properties:
              applicationRef:
                description: An application in the same namespace, or a strategy.
                properties:
                  apiGroup:
                    description: For an application, the default is apps.cozystack.io.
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
---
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
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A backup that was taken. It outlives its job and its Plan.
        properties:
          spec:
            description: What was backed up, how and when.
            properties:
              applicationRef:
                description: An application in the same namespace, or a strategy.
                properties:
                  apiGroup:
                    description: For an application, the default is apps.cozystack.io.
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
                description: An application in the same namespace, or a strategy.
                properties:
                  apiGroup:
                    description: For an application, the default is apps.cozystack.io.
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
                description: Verified says what was found in the bucket.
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
---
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
                description: >-
                  restoreTimeoutSeconds and skipVerification; for CNPG, recoveryTime and
                  walArchiveTimeoutSeconds.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targetApplicationRef:
                description: The default, field by field, is the application that was backed up.
                nullable: true
                properties:
                  apiGroup:
                    description: For an application, the default is apps.cozystack.io.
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.strategy.backups.cozystack.io
spec:
  group: strategy.backups.cozystack.io
  names:
    kind: Job
    plural: jobs
    singular: job
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Runs a pod template in the tenant's namespace.
        properties:
          spec:
            properties:
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
        title: Job
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: altinities.strategy.backups.cozystack.io
spec:
  group: strategy.backups.cozystack.io
  names:
    kind: Altinity
    plural: altinities
    singular: altinity
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Runs a pod that calls ClickHouse's sidecar.
        properties:
          spec:
            properties:
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
        title: Altinity
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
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
  - name: v1alpha1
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
---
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
  - name: v1alpha1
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
---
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
  - name: v1alpha1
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
---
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
  - name: v1alpha1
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mongodbs.strategy.backups.cozystack.io
spec:
  group: strategy.backups.cozystack.io
  names:
    kind: MongoDB
    plural: mongodbs
    singular: mongodb
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "Not served: a job that names it fails."
        properties:
          spec:
            properties:
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
        title: MongoDB
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: veleroes.strategy.backups.cozystack.io
spec:
  group: strategy.backups.cozystack.io
  names:
    kind: Velero
    plural: veleroes
    singular: velero
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "Not served: a job that names it fails."
        properties:
          spec:
            properties:
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
        title: Velero
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: grafanatokens.tenantry.io
spec:
  group: tenantry.io
  names:
    kind: GrafanaToken
    plural: grafanatokens
    singular: grafanatoken
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.account
      name: Account
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.mintedAt
      name: Minted
      type: date
    - jsonPath: .status.expiresAt
      name: Expires
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps a working token of a Grafana service account in a Secret.
        properties:
          spec:
            description: >-
              Whose token, and where it is kept. Durations are written like 90s, 10m, 24h or
              7d.
            properties:
              account:
                description: The service account's exact name. It is created if it does not exist.
                type: string
              adminSecretRef:
                description: The Secret with the login of an Admin of the organisation.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                  passwordKey:
                    description: "`admin-password` if not given."
                    nullable: true
                    type: string
                  userKey:
                    description: "`admin-user` if not given."
                    nullable: true
                    type: string
                required:
                - name
                - namespace
                type: object
              caSecretRef:
                description: >-
                  A Secret with the only CAs to trust for Grafana, as PEM. The system's if not
                  given.
                nullable: true
                properties:
                  key:
                    description: "`ca.crt` if not given."
                    nullable: true
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                required:
                - name
                - namespace
                type: object
              interval:
                description: How often the token is checked. 5m if not given.
                nullable: true
                type: string
              orgId:
                description: The id of the organisation. 1 if not given.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              overlap:
                description: How long a replaced token goes on working. 1h if not given.
                nullable: true
                type: string
              renewBefore:
                description: >-
                  How long before its expiry a token is replaced. A third of its life if not
                  given.
                nullable: true
                type: string
              role:
                default: Viewer
                description: The role that the account is held to.
                enum:
                - None
                - Viewer
                - Editor
                - Admin
                type: string
              rotateAfter:
                description: The age at which a token is replaced. Never if not given.
                nullable: true
                type: string
              secretRef:
                description: >-
                  Where the token is kept. The Secret is created if need be, and its other keys
                  are left alone.
                properties:
                  key:
                    description: "`token` if not given."
                    nullable: true
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                required:
                - name
                - namespace
                type: object
              timeout:
                description: How long one request to Grafana may take. 10s if not given.
                nullable: true
                type: string
              tokenLifetime:
                description: How long a new token lives. For ever if not given.
                nullable: true
                type: string
              url:
                description: >-
                  Grafana's root URL, with its sub-path if it has one, and with no user or
                  password.
                type: string
            required:
            - account
            - adminSecretRef
            - secretRef
            - url
            type: object
          status:
            description: What the last cycle found. It is written only when that changes.
            nullable: true
            properties:
              conditions:
                description: >-
                  Ready is True if the stored token was seen to work, and Unknown if there was no
                  answer.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                nullable: true
                type: array
              expiresAt:
                format: date-time
                nullable: true
                type: string
              mintedAt:
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              refusedLogin:
                description: >-
                  The last refused admin login, so that a restarted operator still waits before
                  the next.
                nullable: true
                properties:
                  at:
                    format: date-time
                    type: string
                  secretVersion:
                    description: A digest of the admin Secret's resource version, not of its content.
                    type: string
                  user:
                    description: A digest of the URL and the user's name.
                    type: string
                required:
                - at
                - secretVersion
                - user
                type: object
              tokenName:
                description: The stored token's name in Grafana, if tenantry minted it.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: GrafanaToken
        type: object
    served: true
    storage: true
    subresources:
      status: {}
