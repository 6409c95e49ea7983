# A Pod that names its node skips the scheduler, and fails if it doesn't fit.
apiVersion: v1
kind: Pod
metadata: { name: named-node-too-small }
spec:
  restartPolicy: Never
  nodeName: lab
  containers:
    - { name: main, image: 'busybox:1.36', command: [echo, ran], resources: { requests: { cpu: '4096' } } }
