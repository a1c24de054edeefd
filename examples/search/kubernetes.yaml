# Before applying this:
#
#   kubectl create secret generic search --from-literal=secret=$(openssl rand -hex 32)
#
# and put the files to search in a volume claim named search-corpus.
#
# The replicas find each other by this name. A replica is ready only once it is in
# a group, so the name must have those that aren't, or no group could be founded.
apiVersion: v1
kind: Service
metadata: {name: search-peers}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: search}
  ports:
    - {name: troupe, port: 7400}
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
kind: Deployment
metadata: {name: search}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
        - name: search
          image: example.com/search
          args: [-dir=/corpus, -min=2, "-http=:8080", "-listen=:7400", "-peers=search-peers:7400"]
          env:
            - name: TROUPE_SECRET
              valueFrom:
                secretKeyRef: {name: search, key: secret}
          ports:
            - {name: http, containerPort: 8080}
            - {name: troupe, containerPort: 7400}
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
          volumeMounts:
            - {name: corpus, mountPath: /corpus, readOnly: true}
      volumes:
        - name: corpus
          persistentVolumeClaim: {claimName: search-corpus, readOnly: true}
