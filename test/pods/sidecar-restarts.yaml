# A sidecar restarts even under Never.
apiVersion: v1
kind: Pod
metadata: { name: sidecar-restarts }
spec:
  restartPolicy: Never
  volumes: [{ name: v, emptyDir: {} }]
  initContainers:
    - name: side
      image: busybox:1.36
      restartPolicy: Always
      volumeMounts: &mounts [{ name: v, mountPath: /v }]
      command:
        - sh
        - -c
        - |
          if [ ! -e /v/main ]; then until [ -e /v/main ]; do sleep 1; done; exit 0; fi
          trap "exit 0" TERM; touch /v/again
          while :; do sleep 1; done
  containers:
    - name: main
      image: busybox:1.36
      volumeMounts: *mounts
      command: [sh, -c, 'sleep 2; touch /v/main; until [ -e /v/again ]; do sleep 1; done; echo restarted']
