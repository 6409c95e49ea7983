# A container starts only when the postStart hook of the one before it has ended.
apiVersion: v1
kind: Pod
metadata: { name: post-start-order }
spec:
  restartPolicy: Never
  volumes: [{ name: v, emptyDir: {} }]
  containers:
    - name: proxy
      image: busybox:1.36
      volumeMounts: &mounts [{ name: v, mountPath: /v }]
      command: [sh, -c, 'until [ -e /v/done ]; do sleep 1; done']
      lifecycle:
        postStart: { exec: { command: [sh, -c, sleep 5; echo proxy is up >/v/hook] } }
    - { name: main, image: 'busybox:1.36', volumeMounts: *mounts, command: [sh, -c, cat /v/hook; touch /v/done] }
