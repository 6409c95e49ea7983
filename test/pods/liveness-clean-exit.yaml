# Under OnFailure, a container that its probe stopped runs again even though it exited with 0.
apiVersion: v1
kind: Pod
metadata: { name: liveness-clean-exit }
spec:
  restartPolicy: OnFailure
  volumes: [{ name: v, emptyDir: {} }]
  containers:
    - name: main
      image: busybox:1.36
      volumeMounts: [{ name: v, mountPath: /v }]
      command:
        - sh
        - -c
        - |
          [ -e /v/ran ] && exec echo second
          trap "exit 0" TERM; touch /v/ran /tmp/sick
          while :; do sleep 1; done
      livenessProbe: { exec: { command: [test, '!', -e, /tmp/sick] }, periodSeconds: 1, timeoutSeconds: 20 }
