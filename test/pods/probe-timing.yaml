# Probes begin after the initial delay, come a period apart, and act at the threshold.
apiVersion: v1
kind: Pod
metadata: { name: probe-timing }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      command:
        - sh
        - -c
        - |
          began=$(date +%s)
          trap 'stopped=yes' TERM
          until [ "$stopped" ]; do usleep 100000; done
          set -- $(cat /tmp/probes)
          echo "$# probes"
          [ $(($1 - began)) -ge 7 ] && echo delayed
          [ $(($2 - $1)) -ge 2 ] && echo spaced
      livenessProbe:
        exec: { command: [sh, -c, 'date +%s >>/tmp/probes; false'] }
        initialDelaySeconds: 12
        periodSeconds: 6
        timeoutSeconds: 20
        failureThreshold: 2
