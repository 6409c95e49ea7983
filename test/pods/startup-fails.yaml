# A failed startup probe stops the container, with the probe's own grace period.
apiVersion: v1
kind: Pod
metadata: { name: startup-fails }
spec:
  restartPolicy: OnFailure
  terminationGracePeriodSeconds: 600
  volumes: [{ name: v, emptyDir: {} }]
  containers:
    - name: main
      image: busybox:1.36
      volumeMounts: [{ name: v, mountPath: /v }]
      command: [sh, -c, '[ -e /v/ran ] && exec echo second; touch /v/ran; exec sleep 600']
      startupProbe: { tcpSocket: { port: 1 }, periodSeconds: 2, failureThreshold: 3, terminationGracePeriodSeconds: 1 }
