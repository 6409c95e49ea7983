# The containers wait until a sidecar's port is open.
apiVersion: v1
kind: Pod
metadata: { name: probe-tcp }
spec:
  restartPolicy: Never
  initContainers:
    - name: web
      image: busybox:1.36
      restartPolicy: Always
      command: [sh, -c, 'trap "exit 0" TERM; sleep 5; echo open >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait']
      startupProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, failureThreshold: 60 }
  containers:
    - { name: main, image: 'busybox:1.36', command: [wget, -qO-, 'http://127.0.0.1:8080/'] }
