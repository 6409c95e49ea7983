# Under OnFailure, a failed init container runs again, and the one before it does not.
apiVersion: v1
kind: Pod
metadata: { name: init-retries }
spec:
  restartPolicy: OnFailure
  volumes: [{ name: v, emptyDir: {} }]
  initContainers:
    - name: first
      image: busybox:1.36
      volumeMounts: &mounts [{ name: v, mountPath: /v }]
      command: [sh, -c, echo first >>/v/runs]
    - name: second
      image: busybox:1.36
      volumeMounts: *mounts
      command: [sh, -c, 'echo second >>/v/runs; [ $(wc -l </v/runs) = 3 ]']
  containers:
    - { name: main, image: 'busybox:1.36', volumeMounts: *mounts, command: [cat, /v/runs] }
