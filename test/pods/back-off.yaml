# The first restart comes at once, and the second after ten seconds.
apiVersion: v1
kind: Pod
metadata: { name: back-off }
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
          date +%s >>/v/runs
          [ $(wc -l </v/runs) = 3 ] || exit 1
          set -- $(cat /v/runs)
          [ $(($3 - $2)) -ge 9 ] && echo waited
