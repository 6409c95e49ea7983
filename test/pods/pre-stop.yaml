# preStop ends before the signal comes.
apiVersion: v1
kind: Pod
metadata: { name: pre-stop }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      command: [sh, -c, 'trap "cat /tmp/hook; exit 6" TERM; touch /tmp/sick; while :; do sleep 1; done']
      livenessProbe: { exec: { command: [test, '!', -e, /tmp/sick] }, periodSeconds: 1, timeoutSeconds: 20 }
      lifecycle:
        preStop: { exec: { command: [sh, -c, sleep 2; echo drained >/tmp/hook] } }
