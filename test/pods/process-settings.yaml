# The directory, the groups, the limit on privileges and the read-only root reach the process.
apiVersion: v1
kind: Pod
metadata: { name: process-settings }
spec:
  restartPolicy: Never
  securityContext: { supplementalGroups: [51, 52], supplementalGroupsPolicy: Merge }
  containers:
    - name: main
      image: busybox:1.36
      workingDir: /var/www
      securityContext: { runAsUser: 33, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
      command:
        [sh, -c, 'pwd; grep -E "Groups|NoNewPrivs" /proc/self/status; touch /tmp/a 2>/dev/null || echo read-only']
    - name: typist
      image: busybox:1.36
      stdin: true
      tty: true
      command: [sh, -c, '[ -t 0 -a -t 1 ] && echo terminal >/dev/termination-log']
