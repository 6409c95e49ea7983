# hostPath makes directories and files where its type says so, and a mount can be read-only.
apiVersion: v1
kind: Pod
metadata: { name: host-path }
spec:
  restartPolicy: Never
  volumes:
    - { name: folder, hostPath: { path: /var/lib/pod-case/made/deep, type: DirectoryOrCreate } }
    - { name: file, hostPath: { path: /var/lib/pod-case.file, type: FileOrCreate } }
    - { name: untyped, hostPath: { path: /var/lib/pod-case/untyped } }
    - { name: lib, hostPath: { path: /var/lib, type: Directory } }
    - { name: passwd, hostPath: { path: /etc/passwd, type: File } }
    - { name: zero, hostPath: { path: /dev/zero, type: CharDevice } }
  containers:
    - name: main
      image: busybox:1.36
      volumeMounts:
        - { name: folder, mountPath: /folder }
        - { name: file, mountPath: /file }
        - { name: untyped, mountPath: /untyped }
        - { name: lib, mountPath: /host, readOnly: true }
        - { name: passwd, mountPath: /passwd, readOnly: true }
        - { name: zero, mountPath: /zero }
      command:
        - sh
        - -c
        - |
          stat -c "%a %F %n" /folder /untyped /zero; stat -c %a /file
          echo one >/folder/note; echo two >/file; cat /host/pod-case/made/deep/note /host/pod-case.file
          touch /host/pod-case/x 2>/dev/null || echo read-only
