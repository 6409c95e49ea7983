# subPathExpr expands variables, and a missing directory is made.
apiVersion: v1
kind: Pod
metadata: { name: sub-path-expr }
spec:
  restartPolicy: Never
  volumes: [{ name: v, emptyDir: {} }]
  containers:
    - name: main
      image: busybox:1.36
      env: [{ name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }]
      volumeMounts: [{ name: v, mountPath: /all }, { name: v, mountPath: /own, subPathExpr: logs/$(POD) }]
      command: [sh, -c, 'touch /own/mark; find /all -type f; stat -c %a /own']
