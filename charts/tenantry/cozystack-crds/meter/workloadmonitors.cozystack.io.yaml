# Made by `cargo xtask generate`.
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
