# A Secret is on tmpfs, behind kubelet's links; missing keys and objects are fine when optional.
apiVersion: v1
kind: Secret
metadata: { name: secret-volume }
data: { key: AP8KAA==, other: eA== }
---
apiVersion: v1
kind: Pod
metadata: { name: secret-volume }
spec:
  restartPolicy: Never
  volumes:
    - name: some
      secret:
        secretName: secret-volume
        optional: true
        defaultMode: 0400
        items: [{ key: key, path: a/b/key }, { key: key, path: run, mode: 0755 }, { key: absent, path: absent }]
    - { name: none, secret: { secretName: absent, optional: true } }
    - { name: no-map, configMap: { name: absent, optional: true } }
    - { name: unused, secret: { secretName: absent } }
  containers:
    - name: main
      image: busybox:1.36
      volumeMounts: [{ name: some, mountPath: /s }, { name: none, mountPath: /n }, { name: no-map, mountPath: /m }]
      command:
        - sh
        - -c
        - |
          cd /s; stat -fc %T .; ls . /n /m; readlink a; stat -Lc "%a %n" . a a/b a/b/key run; od -An -tx1 run
