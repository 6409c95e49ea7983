# Limits show in the container's own cgroup.
apiVersion: v1
kind: Pod
metadata: { name: cgroup-limits }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      resources: { requests: { cpu: 10m }, limits: { cpu: 750m, memory: 64Mi } }
      command:
        - sh
        - -c
        - |
          cd /sys/fs/cgroup
          cat memory.max memory/memory.limit_in_bytes 2>/dev/null
          cat cpu.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us 2>/dev/null | xargs
