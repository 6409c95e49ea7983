# Under Never, a failed init container fails the Pod, and nothing after it runs.
apiVersion: v1
kind: Pod
metadata: { name: init-fails }
spec:
  restartPolicy: Never
  initContainers:
    - { name: first, image: 'busybox:1.36', command: [sh, -c, exit 3] }
    - { name: second, image: 'busybox:1.36', command: ['true'] }
  containers:
    - { name: main, image: 'busybox:1.36', command: [echo, ran] }
