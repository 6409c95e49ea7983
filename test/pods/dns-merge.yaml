# dnsConfig adds to the host's resolvers, and an option replaces one of its name.
apiVersion: v1
kind: Pod
metadata: { name: dns-merge }
spec:
  restartPolicy: Never
  dnsPolicy: Default
  dnsConfig:
    nameservers: [192.0.2.53]
    searches: [a.test, b.test, a.test]
    options: [{ name: ndots, value: '2' }, { name: edns0 }, { name: ndots, value: '3' }]
  containers:
    - name: main
      image: busybox:1.36
      command:
        - sh
        - -c
        - |
          cd /etc; grep -c nameserver resolv.conf; grep nameserver resolv.conf | tail -1; grep search resolv.conf
          grep options resolv.conf | xargs -n1 | sort
