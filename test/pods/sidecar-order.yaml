# Sidecars stop after the containers, the last one first, and their exit codes don't fail the Pod.
apiVersion: v1
kind: ConfigMap
metadata: { name: sidecar-order }
data:
  serve: |
    trap "sleep $2; echo $1 >>/v/stops; cat /v/stops >/dev/termination-log; exit 5" TERM
    touch /v/$1
    while :; do sleep 1; done
---
apiVersion: v1
kind: Pod
metadata: { name: sidecar-order }
spec:
  restartPolicy: Never
  volumes: [{ name: v, emptyDir: {} }, { name: script, configMap: { name: sidecar-order } }]
  initContainers:
    - name: first
      image: busybox:1.36
      restartPolicy: Always
      volumeMounts: &mounts [{ name: v, mountPath: /v }, { name: script, mountPath: /script }]
      command: [sh, /script/serve, first, '0']
    - name: second
      image: busybox:1.36
      restartPolicy: Always
      volumeMounts: *mounts
      command: [sh, /script/serve, second, '3']
  containers:
    - name: main
      image: busybox:1.36
      volumeMounts: *mounts
      command: [sh, -c, 'until [ -e /v/first -a -e /v/second ]; do sleep 1; done; echo main >>/v/stops']
