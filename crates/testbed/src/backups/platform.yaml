# Two tenants, each with a database, and the bucket that they share. Words in capitals are filled in.
{apiVersion: v1, kind: Namespace, metadata: {name: tenant-root, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: tenant-acme, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
apiVersion: v1
kind: Secret
metadata: {name: bucket, namespace: tenant-root}
stringData: {accessKey: ACCESS_KEY, secretKey: SECRET_KEY, bucketName: backups}
---
apiVersion: v1
kind: Service
metadata: {name: s3, namespace: tenant-root}
spec: {ports: [{name: s3, port: 8333}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: s3, namespace: tenant-root, labels: {kubernetes.io/service-name: s3}}
addressType: IPv4
endpoints: [{addresses: [NODE_ADDRESS]}]
ports: [{name: s3, port: TLS_PORT}]
---
# For the chart's ledger.
apiVersion: v1
kind: PersistentVolume
metadata: {name: ledger}
spec:
  capacity: {storage: 5Gi}
  accessModes: [ReadWriteOnce]
  local: {path: LEDGER_FOLDER}
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: etcd, namespace: tenant-root}
spec: {clusterIP: None, selector: {app: etcd}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: etcd, namespace: tenant-root, annotations: {tenantry.io/tls-secret: tls}}
spec:
  serviceName: etcd
  selector: {matchLabels: {app: etcd}}
  template:
    metadata: {labels: {app: etcd}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: etcd
        image: testbed.invalid/etcd:1
        command:
        - etcd
        - --data-dir=/tmp/data
        - --listen-client-urls=https://0.0.0.0:2379
        - --advertise-client-urls=https://etcd-0.etcd:2379
        - --client-cert-auth
        - --trusted-ca-file=/tls/ca.crt
        - --cert-file=/tls/tls.crt
        - --key-file=/tls/tls.key
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: tls}}]
---
apiVersion: v1
kind: Service
metadata: {name: etcd-clients, namespace: tenant-root}
spec: {clusterIP: ETCD_ADDRESS, selector: {app: etcd}, ports: [{port: 2379}]}
---
apiVersion: v1
kind: Secret
metadata: {name: db, namespace: tenant-acme}
stringData: {POSTGRES_PASSWORD: THE_PASSWORD}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: tenant-acme}
spec: {clusterIP: None, selector: {app: db}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: tenant-acme, annotations: {tenantry.io/database: shop}}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: postgres
        image: testbed.invalid/postgres:1
        command:
        - sh
        - -ec
        - |
          initdb --no-sync --locale=C --auth=scram-sha-256 --pwfile=/secret/POSTGRES_PASSWORD
          echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
          echo 'CREATE DATABASE shop' | postgres --single -F postgres
          exec postgres -F -h 0.0.0.0
        env: [{name: PGDATA, value: /tmp/data}]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: secret, mountPath: /secret}]
      volumes: [{name: secret, secret: {secretName: db}}]
