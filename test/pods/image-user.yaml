# Of an image's USER, only the part before the colon counts.
apiVersion: v1
kind: Pod
metadata: { name: image-user }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: gcr.io/k8s-staging-cri-tools/test-image-user-uid-group
      command: [sh, -c, id -u; id -g]
    - name: by-name
      image: gcr.io/k8s-staging-cri-tools/test-image-user-username-group
      command: [sh, -c, '{ id -u; id -g; } >/dev/termination-log']
    - name: own-group
      image: gcr.io/k8s-staging-cri-tools/test-image-user-uid-group
      securityContext: { runAsGroup: 7, runAsNonRoot: true }
      command: [sh, -c, '{ id -u; id -g; } >/dev/termination-log']
