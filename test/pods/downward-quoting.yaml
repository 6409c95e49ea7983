# Annotations are quoted as Go does it; a single one is not.
apiVersion: v1
kind: Pod
metadata:
  name: downward-quoting
  annotations: { t.lines: "a \"b\"\n\tc\\", t.signs: "μ 三 \x01 \u00a0 \u200b 🙂" }
spec:
  restartPolicy: Never
  volumes:
    - name: v
      downwardAPI:
        defaultMode: 0444
        items:
          - { path: all, fieldRef: { fieldPath: metadata.annotations } }
          - { path: one, mode: 0400, fieldRef: { fieldPath: "metadata.annotations['t.lines']" } }
  containers:
    - name: main
      image: busybox:1.36
      volumeMounts: [{ name: v, mountPath: /v }]
      command: [sh, -c, 'cd /v; stat -Lc %a all one; grep ^t all; cat one']
