# A Pod with no resources is the first that the kernel kills.
apiVersion: v1
kind: Pod
metadata: { name: best-effort }
spec:
  restartPolicy: Never
  containers:
    - { name: main, image: 'busybox:1.36', command: [cat, /proc/self/oom_score_adj] }
