# With shareProcessNamespace, one container can signal another's process.
apiVersion: v1
kind: Pod
metadata: { name: signals-neighbour }
spec:
  restartPolicy: Never
  shareProcessNamespace: true
  containers:
    - { name: sleeper, image: 'busybox:1.36', command: [sleep, '90'] }
    - { name: main, image: 'busybox:1.36', command: [sh, -c, 'until killall -q -USR1 sleep; do usleep 200000; done'] }
