# A host port leads to the Pod's own, from the Pod too.
apiVersion: v1
kind: Pod
metadata: { name: host-port }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      ports: [{ containerPort: 8080, hostPort: 18431 }]
      env: [{ name: HOST, valueFrom: { fieldRef: { fieldPath: status.hostIP } } }]
      command:
        [sh, -c, 'echo through >/tmp/index.html; httpd -p 8080 -h /tmp; timeout 20 wget -qO- http://$HOST:18431/']
