# Three replicas and the etcd in which they find each other. Before applying it:
#
#   kubectl create secret generic search --from-literal=secret=$(openssl rand -hex 32)
#
# and put the files to search in a volume claim named search-corpus.
apiVersion: v1
kind: Service
metadata: {name: search-etcd}
spec:
  selector: {app: search-etcd}
  ports:
    - {name: client, port: 2379}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search-etcd}
spec:
  replicas: 1
  selector:
    matchLabels: {app: search-etcd}
  template:
    metadata:
      labels: {app: search-etcd}
    spec:
      containers:
        - name: etcd
          image: example.com/etcd
          command: [etcd, "--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://search-etcd:2379"]
          ports:
            - {name: client, containerPort: 2379}
---
apiVersion: v1
kind: Service
metadata: {name: search}
spec:
  selector: {app: search}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: search}
spec:
  serviceName: search
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
        - name: search
          image: example.com/search
          args: [-dir=/corpus, -share=$(SHARE), -shares=3, -ip=$(POD_IP), "-http=:8080", "-etcd=search-etcd:2379"]
          env:
            - name: SHARE # this label needs Kubernetes 1.28
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: TROUPE_SECRET
              valueFrom:
                secretKeyRef: {name: search, key: secret}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /metrics, port: http}
          volumeMounts:
            - {name: corpus, mountPath: /corpus, readOnly: true}
      volumes:
        - name: corpus
          persistentVolumeClaim: {claimName: search-corpus, readOnly: true}
