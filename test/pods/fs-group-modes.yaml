# fsGroup makes projected files readable by the group, and owns a volume in memory.
apiVersion: v1
kind: Secret
metadata: { name: fs-group-modes }
stringData: { word: "hush\n" }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: fs-group-modes }
data: { word: "said\n" }
---
apiVersion: v1
kind: Pod
metadata: { name: fs-group-modes }
spec:
  restartPolicy: Never
  securityContext: { runAsUser: 1000, fsGroup: 2000 }
  volumes:
    - { name: s, secret: { secretName: fs-group-modes, defaultMode: 0400, items: [{ key: word, path: sub/word }] } }
    - { name: c, configMap: { name: fs-group-modes, defaultMode: 0700 } }
    - { name: m, emptyDir: { medium: Memory } }
  containers:
    - name: main
      image: busybox:1.36
      volumeMounts: [{ name: s, mountPath: /s }, { name: c, mountPath: /c }, { name: m, mountPath: /m }]
      command:
        [sh, -c, 'touch /m/new; stat -Lc "%u:%g %a %n" /s /s/sub /s/sub/word /c /c/word /m /m/new; cat /s/sub/word']
