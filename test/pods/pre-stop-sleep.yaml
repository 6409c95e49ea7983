# The sleep hook holds the signal back.
apiVersion: v1
kind: Pod
metadata: { name: pre-stop-sleep }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      command:
        - sh
        - -c
        - |
          trap '[ $(($(date +%s) - began)) -ge 8 ] && echo "held back"; exit' TERM
          began=$(date +%s); touch /tmp/sick
          while :; do sleep 1; done
      livenessProbe:
        { exec: { command: [test, '!', -e, /tmp/sick] }, periodSeconds: 1, timeoutSeconds: 20, failureThreshold: 1 }
      lifecycle:
        preStop: { sleep: { seconds: 8 } }
