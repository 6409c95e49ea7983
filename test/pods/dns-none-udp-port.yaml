# dnsPolicy None leaves out the host's resolvers, and a UDP host port is forwarded.
apiVersion: v1
kind: Pod
metadata: { name: dns-none-udp-port }
spec:
  restartPolicy: Never
  dnsPolicy: None
  dnsConfig: { nameservers: [192.0.2.54] }
  containers:
    - name: main
      image: busybox:1.36
      ports: [{ containerPort: 8069, hostPort: 18469, protocol: UDP }]
      env: [{ name: HOST, valueFrom: { fieldRef: { apiVersion: v1, fieldPath: status.hostIP } } }]
      command:
        - sh
        - -c
        - |
          grep nameserver /etc/resolv.conf
          # Nothing listens, so the kernel counts a datagram that arrives as one for no port.
          timeout 2 tftp -g -r none -l /tmp/none $HOST 18469 2>/dev/null
          awk '/^Udp: [0-9]/ { print ($3 > 0 ? "arrived" : "lost") }' /proc/net/snmp
