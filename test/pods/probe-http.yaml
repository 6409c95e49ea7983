# An HTTP probe uses a named port, its path and its headers, and follows a redirect.
apiVersion: v1
kind: Pod
metadata: { name: probe-http }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      ports: [{ name: web, containerPort: 8080 }]
      command:
        - sh
        - -c
        - |
          mkdir /var/www/cgi-bin; cd /var/www/cgi-bin
          printf '%s\n' '#!/bin/sh' 'printf "Status: 302 Found\r\nLocation: /cgi-bin/sick?$QUERY_STRING\r\n\r\n"' >health
          printf '%s\n' '#!/bin/sh' 'echo "$REQUEST_URI $HTTP_X_WHO $HTTP_ACCEPT $HTTP_USER_AGENT" >/tmp/call' \
            'printf "Status: 503 Sick\r\n\r\n"' >sick
          chmod +x *
          trap "cat /tmp/call; exit 8" TERM; httpd -f -p 8080 -h /var/www & wait
      startupProbe: { tcpSocket: { port: web }, periodSeconds: 1, failureThreshold: 60 }
      livenessProbe:
        httpGet: { port: web, path: '/cgi-bin/health?deep=1', httpHeaders: [{ name: X-Who, value: probe }] }
        periodSeconds: 3
        timeoutSeconds: 20
        failureThreshold: 1
