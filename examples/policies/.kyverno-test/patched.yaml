apiVersion: v1
kind: Pod
metadata:
  name: pinned
  labels:
    team: default
spec:
  containers:
    - name: main
      image: busybox:1.36
