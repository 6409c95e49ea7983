# A preStop hook that never ends gets the grace period, and no more.
apiVersion: v1
kind: Pod
metadata: { name: pre-stop-hangs }
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 3
  containers:
    - name: main
      image: busybox:1.36
      command: [sleep, '600']
      livenessProbe: { tcpSocket: { port: 1 }, periodSeconds: 1, failureThreshold: 1 }
      lifecycle:
        preStop: { exec: { command: [sleep, '600'] } }
