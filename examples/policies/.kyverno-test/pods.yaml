apiVersion: v1
kind: Pod
metadata:
  name: pinned
spec:
  containers:
    - name: main
      image: busybox:1.36
---
apiVersion: v1
kind: Pod
metadata:
  name: floating
spec:
  containers:
    - name: main
      image: busybox
