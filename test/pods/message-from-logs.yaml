# FallbackToLogsOnError takes the end of the log, but only after a failure; the message's path can be chosen.
apiVersion: v1
kind: Pod
metadata: { name: message-from-logs }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      terminationMessagePolicy: FallbackToLogsOnError
      command: [sh, -c, seq 85; exit 1]
    - { name: fine, image: 'busybox:1.36', terminationMessagePolicy: FallbackToLogsOnError, command: [echo, fine] }
    - name: moved
      image: busybox:1.36
      securityContext: { runAsUser: 1000, readOnlyRootFilesystem: true }
      terminationMessagePath: /var/last-words
      command: [sh, -c, echo elsewhere >/var/last-words]
