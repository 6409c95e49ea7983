# Three web servers that count visits in one Redis, whose data is on a claim. Port 8088 of the host leads to them.
#
#   sudo lxpod apply -f examples/counter.yaml
#   sudo lxpod rollout status deployment/counter
#   curl localhost:8088/cgi-bin/count
apiVersion: v1
kind: ConfigMap
metadata:
  name: counter
data:
  count: |
    #!/bin/sh
    visits=$(printf 'INCR visits\r\nQUIT\r\n' | nc counter-db 6379 | sed -n 's/^:\([0-9]*\).*/\1/p')
    printf 'Content-Type: text/plain\n\nvisit %s, served by %s\n' "$visits" "$(hostname)"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: counter
spec:
  replicas: 3
  selector:
    matchLabels: { app: counter }
  template:
    metadata:
      labels: { app: counter }
    spec:
      containers:
        - name: web
          image: busybox:1.36
          command: [sh, -c, 'httpd -p 8080 -h /site; trap exit TERM; while :; do sleep 3600 & wait; done']
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            tcpSocket: { port: http }
            periodSeconds: 1
          lifecycle:
            # It goes on serving until the Service has stopped sending it requests.
            preStop:
              sleep: { seconds: 2 }
          volumeMounts:
            - { name: script, mountPath: /site/cgi-bin }
      volumes:
        - name: script
          configMap: { name: counter, defaultMode: 0555 }
---
apiVersion: v1
kind: Service
metadata:
  name: counter
spec:
  type: LoadBalancer
  selector: { app: counter }
  ports:
    - { port: 8088, targetPort: http }
---
apiVersion: v1
kind: Service
metadata:
  name: counter-db
spec:
  selector: { app: counter-db }
  ports:
    - port: 6379
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: counter-db
spec:
  selector:
    matchLabels: { app: counter-db }
  template:
    metadata:
      labels: { app: counter-db }
    spec:
      containers:
        - name: redis
          image: redis:7
          args: [redis-server, --appendonly, 'yes', --protected-mode, 'no']
          readinessProbe:
            tcpSocket: { port: 6379 }
            periodSeconds: 1
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
