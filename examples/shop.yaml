# An app as it is written for a cluster. See docs/masterless.md.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: site
  namespace: shop
data:
  index.html: |
    <h1>Open for business</h1>
---
apiVersion: v1
kind: Secret
metadata:
  name: db
  namespace: shop
stringData:
  DB_PASSWORD: change-me
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
spec:
  selector: { app: web }
  ports: [{ port: 80 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
      annotations:
        portledger/ports: "[{name: http}]"
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: web
          image: nginx:1.27
          ports: [{ name: http, containerPort: 80 }]
          envFrom: [{ secretRef: { name: db } }]
          volumeMounts: [{ name: site, mountPath: /usr/share/nginx/html }]
          readinessProbe: { tcpSocket: { port: http }, periodSeconds: 1 }
      volumes:
        - name: site
          configMap: { name: site }
