# A hostPath of the wrong type keeps the Pod from starting.
apiVersion: v1
kind: Pod
metadata: { name: host-path-wrong }
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 10
  volumes: [{ name: v, hostPath: { path: /etc, type: File } }]
  containers:
    - { name: main, image: 'busybox:1.36', volumeMounts: [{ name: v, mountPath: /v }], command: [echo, ran] }
