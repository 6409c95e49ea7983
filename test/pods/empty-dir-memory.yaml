# A volume in memory has the size of its limit, or of the Pod's memory; programs in it can run.
apiVersion: v1
kind: Pod
metadata: { name: empty-dir-memory }
spec:
  restartPolicy: Never
  volumes:
    - { name: small, emptyDir: { medium: Memory, sizeLimit: 2Mi } }
    - { name: open, emptyDir: { medium: Memory } }
  containers:
    - name: main
      image: busybox:1.36
      resources: { limits: { memory: 64Mi } }
      volumeMounts: [{ name: small, mountPath: /small }, { name: open, mountPath: /open }]
      command:
        - sh
        - -c
        - |
          stat -fc "%T %b" /small /open
          dd if=/dev/zero of=/small/fill bs=1M count=3 2>/dev/null || echo full
          printf '#!/bin/sh\necho runs\n' >/open/script; chmod +x /open/script; /open/script
