# MariaDB and MongoDB, beside the databases of platform.yaml.
{apiVersion: v1, kind: Secret, metadata: {name: mariadb, namespace: tenant-root}, stringData: {MARIADB_ROOT_PASSWORD: THE_PASSWORD}}
---
{apiVersion: v1, kind: Service, metadata: {name: mariadb, namespace: tenant-root}, spec: {clusterIP: None, selector: {app: mariadb}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: mariadb, namespace: tenant-root}
spec:
  serviceName: mariadb
  selector: {matchLabels: {app: mariadb}}
  template:
    metadata: {labels: {app: mariadb}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: mariadb
        image: testbed.invalid/mariadb:1
        command:
        - sh
        - -ec
        - |
          settings='--no-defaults --datadir=/tmp/data --innodb-log-file-size=8M --skip-name-resolve'
          mariadb-install-db $settings --basedir=/ --skip-test-db --auth-root-authentication-method=normal
          echo "GRANT ALL ON *.* TO root@'%' IDENTIFIED BY 'THE_PASSWORD' WITH GRANT OPTION;" >/tmp/init.sql
          exec mariadbd $settings --socket=/tmp/socket --init-file=/tmp/init.sql
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
{apiVersion: v1, kind: Service, metadata: {name: mongodb, namespace: tenant-root}, spec: {clusterIP: None, selector: {app: mongodb}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: mongodb, namespace: tenant-root}
spec:
  serviceName: mongodb
  selector: {matchLabels: {app: mongodb}}
  template:
    metadata: {labels: {app: mongodb}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: mongodb
        image: testbed.invalid/mongodb:1
        command: [mongod, --dbpath=/tmp, --bind_ip_all, --wiredTigerCacheSizeGB=0.25]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
