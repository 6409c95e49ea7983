# A failed postStart hook stops the container.
apiVersion: v1
kind: Pod
metadata: { name: post-start-fails }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      command: [sh, -c, 'trap "echo stopped; exit 5" TERM; touch /tmp/up; while :; do sleep 1; done']
      lifecycle:
        postStart: { exec: { command: [sh, -c, 'until [ -e /tmp/up ]; do sleep 1; done; exit 1'] } }
