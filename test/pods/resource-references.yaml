# Requests and limits reach variables and files, in the divisor's unit and rounded up.
apiVersion: v1
kind: Pod
metadata: { name: resource-references }
spec:
  restartPolicy: Never
  volumes:
    - name: v
      downwardAPI:
        items:
          - { path: other, resourceFieldRef: { containerName: other, resource: limits.memory, divisor: 1Ki } }
  containers:
    - { name: other, image: 'busybox:1.36', command: ['true'], resources: { limits: { memory: 48Mi } } }
    - name: main
      image: busybox:1.36
      volumeMounts: [{ name: v, mountPath: /v }]
      command: [sh, -c, 'echo $CORES $MILLIS $MEBIBYTES $BYTES $STORAGE; cat /v/other']
      resources: { requests: { cpu: 15m, memory: 20M }, limits: { cpu: 1250m, memory: 100M } }
      env:
        - { name: CORES, valueFrom: { resourceFieldRef: { resource: limits.cpu } } }
        - { name: MILLIS, valueFrom: { resourceFieldRef: { resource: requests.cpu, divisor: 1m } } }
        - { name: MEBIBYTES, valueFrom: { resourceFieldRef: { resource: limits.memory, divisor: 1Mi } } }
        - { name: BYTES, valueFrom: { resourceFieldRef: { resource: requests.memory } } }
        - { name: STORAGE, valueFrom: { resourceFieldRef: { resource: requests.ephemeral-storage } } }
