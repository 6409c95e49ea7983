# The Pod waits for every container, and fails if one did.
apiVersion: v1
kind: Pod
metadata: { name: one-of-two-fails }
spec:
  restartPolicy: Never
  containers:
    - { name: quick, image: 'busybox:1.36', command: [sh, -c, exit 9] }
    - { name: main, image: 'busybox:1.36', command: [sh, -c, sleep 3; echo finished] }
