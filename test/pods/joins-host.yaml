# hostPID and hostIPC each join one namespace of the host, and leave the network alone.
apiVersion: v1
kind: Pod
metadata: { name: joins-host }
spec:
  restartPolicy: Never
  hostPID: true
  hostIPC: true
  containers:
    - name: main
      image: busybox:1.36
      securityContext: { privileged: true }
      command:
        - sh
        - -c
        - |
          for kind in pid ipc net; do
            [ $(readlink /proc/1/ns/$kind) = $(readlink /proc/self/ns/$kind) ] && echo "$kind: same" || echo "$kind: own"
          done
