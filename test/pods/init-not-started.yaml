# When a Pod ends before its first init container could start, only that one counts as ended.
apiVersion: v1
kind: Pod
metadata: { name: init-not-started }
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 10
  initContainers:
    - { name: first, image: 'busybox:1.36', envFrom: [{ configMapRef: { name: absent } }] }
    - { name: second, image: 'busybox:1.36' }
  containers:
    - { name: main, image: 'busybox:1.36' }
