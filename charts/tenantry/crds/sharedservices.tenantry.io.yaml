# Made by `cargo xtask generate`.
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
                description: "With spec.probe: consumers whose pods had the same result at an endpoint, the worst first."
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
                description: >-
                  Consumers that have the same result, the worst first. Metrics and Events name
                  every one.
                items:
                  properties:
                    blockedBy:
                      description: Any of dns, egress, ingress and route.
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
