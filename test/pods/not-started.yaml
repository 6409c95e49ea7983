# No container starts that would run as root against runAsNonRoot, lacks a key, or lacks its image under Never.
apiVersion: v1
kind: Pod
metadata: { name: not-started }
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 25
  containers:
    - { name: main, image: 'busybox:1.36', command: [echo, ran], securityContext: { runAsNonRoot: true } }
    - name: no-key
      image: busybox:1.36
      env: [{ name: A, valueFrom: { secretKeyRef: { name: absent, key: a } } }]
    - { name: no-image, image: 'nginx:1.14.2-absent', imagePullPolicy: Never }
