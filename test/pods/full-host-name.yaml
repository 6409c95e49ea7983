# setHostnameAsFQDN gives the kernel the full name.
apiVersion: v1
kind: Pod
metadata: { name: full-host-name }
spec:
  restartPolicy: Never
  subdomain: shop
  setHostnameAsFQDN: true
  containers:
    - { name: main, image: 'busybox:1.36', command: [uname, -n] }
