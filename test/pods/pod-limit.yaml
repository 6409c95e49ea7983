# The Pod's own memory limit binds a container that has none.
apiVersion: v1
kind: Pod
metadata: { name: pod-limit }
spec:
  restartPolicy: Never
  resources: { limits: { memory: 48Mi } }
  containers:
    - {
        name: main,
        image: 'busybox:1.36',
        command: [sh, -c, sleep 2; exec dd if=/dev/zero of=/dev/null bs=128M count=1],
      }
