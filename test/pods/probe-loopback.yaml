# Probes come from outside the Pod, so a server on its loopback fails them.
apiVersion: v1
kind: Pod
metadata: { name: probe-loopback }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      command: [sh, -c, 'trap "echo stopped; exit 2" TERM; httpd -f -p 127.0.0.1:8080 & wait']
      livenessProbe: { tcpSocket: { port: 8080 }, initialDelaySeconds: 5, periodSeconds: 1 }
