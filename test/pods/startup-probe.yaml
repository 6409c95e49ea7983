# Liveness waits for the startup probe.
apiVersion: v1
kind: Pod
metadata: { name: startup-probe }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      command:
        - sh
        - -c
        - |
          trap "echo stopped; exit 4" TERM
          for i in 1 2 3 4 5; do sleep 1; done
          echo started; touch /tmp/started
          while :; do sleep 1; done
      startupProbe:
        { exec: { command: [test, -e, /tmp/started] }, periodSeconds: 1, timeoutSeconds: 20, failureThreshold: 60 }
      livenessProbe: { tcpSocket: { port: 1 }, periodSeconds: 1, failureThreshold: 1 }
