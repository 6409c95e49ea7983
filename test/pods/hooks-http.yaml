# HTTP hooks go to the Pod's address, with their path and headers, and take any status.
apiVersion: v1
kind: Pod
metadata: { name: hooks-http }
spec:
  restartPolicy: Never
  volumes: [{ name: v, emptyDir: {} }]
  initContainers:
    - name: web
      image: busybox:1.36
      restartPolicy: Always
      volumeMounts: &mounts [{ name: v, mountPath: /v }]
      startupProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, failureThreshold: 60 }
      command:
        - sh
        - -c
        - |
          mkdir /var/www/cgi-bin
          printf '%s\n' '#!/bin/sh' 'echo "$REQUEST_URI $HTTP_X_STEP $HTTP_USER_AGENT" >>/v/calls' \
            'printf "Status: 500 No\r\n\r\n"' >/var/www/cgi-bin/hook
          chmod +x /var/www/cgi-bin/hook
          trap "exit 0" TERM; httpd -f -p 8080 -h /var/www & wait
  containers:
    - name: main
      image: busybox:1.36
      volumeMounts: *mounts
      command: [sh, -c, 'trap "cat /v/calls; exit" TERM; touch /tmp/sick; while :; do sleep 1; done']
      livenessProbe: { exec: { command: [test, '!', -e, /tmp/sick] }, periodSeconds: 2, timeoutSeconds: 20 }
      lifecycle:
        postStart: { httpGet: { port: 8080, path: '/cgi-bin/hook?start', httpHeaders: [{ name: X-Step, value: one }] } }
        preStop: { httpGet: { port: 8080, path: '/cgi-bin/hook?stop', httpHeaders: [{ name: X-Step, value: two }] } }
