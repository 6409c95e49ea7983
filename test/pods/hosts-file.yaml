# The hosts file has kubelet's lines, with the full name that a subdomain gives.
apiVersion: v1
kind: Pod
metadata: { name: hosts-file }
spec:
  restartPolicy: Never
  hostname: web
  subdomain: shop
  hostAliases: [{ ip: 192.0.2.7, hostnames: [a.test, b.test] }]
  containers:
    - name: main
      image: busybox:1.36
      env: [{ name: IP, valueFrom: { fieldRef: { fieldPath: status.podIPs } } }]
      command: [sh, -c, 'uname -n; echo $HOSTNAME; sed "s/^$IP\t/IP\t/" /etc/hosts']
