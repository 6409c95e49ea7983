# A sysctl that isn't on the safe list fails the Pod.
apiVersion: v1
kind: Pod
metadata: { name: sysctl-forbidden }
spec:
  restartPolicy: Never
  securityContext: { sysctls: [{ name: net.core.somaxconn, value: '1024' }] }
  containers:
    - { name: main, image: 'busybox:1.36', command: [echo, ran] }
