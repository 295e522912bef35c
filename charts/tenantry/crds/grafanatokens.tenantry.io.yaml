# Made by `cargo xtask generate`.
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
