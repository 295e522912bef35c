# Made by `cargo xtask generate`.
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
