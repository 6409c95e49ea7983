# A container's settings win over the Pod's.
apiVersion: v1
kind: Pod
metadata: { name: own-user }
spec:
  restartPolicy: Never
  securityContext: { runAsUser: 1000, runAsGroup: 1000, runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
  containers:
    - name: other
      image: busybox:1.36
      command: [sh, -c, '{ id -u; grep Seccomp: /proc/self/status; } >/dev/termination-log']
    - name: main
      image: busybox:1.36
      securityContext:
        runAsUser: 0
        runAsGroup: 33
        runAsNonRoot: false
        seccompProfile: { type: Unconfined }
        capabilities: { add: [NET_ADMIN], drop: [CHOWN] }
      command: [sh, -c, id -u; id -g; grep CapEff /proc/self/status]
