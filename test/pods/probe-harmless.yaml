# Neither a failing readiness probe nor a liveness probe whose command is missing stops a container.
apiVersion: v1
kind: Pod
metadata: { name: probe-harmless }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      env: [{ name: MARK, value: probed }]
      command: [sh, -c, 'trap "exit 1" TERM; until [ -s /tmp/mark ]; do sleep 1; done; sleep 6; sort -u /tmp/mark']
      livenessProbe:
        { exec: { command: [/no/such/program] }, periodSeconds: 1, timeoutSeconds: 20, failureThreshold: 1 }
      readinessProbe:
        { exec: { command: [sh, -c, "echo '$(MARK)' >>/tmp/mark; false"] }, periodSeconds: 2, timeoutSeconds: 20 }
