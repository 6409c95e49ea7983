# A web server and its client in one Pod. They share localhost and a volume.
#
#   sudo lxpod run examples/two-containers.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: site
data:
  index.html: |
    Hello from a Pod!
---
apiVersion: v1
kind: Pod
metadata:
  name: hello
spec:
  restartPolicy: Never
  containers:
    - name: server
      image: busybox:1.36
      command:
        - sh
        - -c
        - |
          httpd -p 8080 -h /site
          echo "serving on $(hostname):8080"
          until [ -e /shared/done ]; do sleep 0.1; done
      volumeMounts:
        - { name: site, mountPath: /site, readOnly: true }
        - { name: shared, mountPath: /shared }
    - name: client
      image: busybox:1.36
      command:
        - sh
        - -c
        - |
          until page=$(wget -qO- http://127.0.0.1:8080 2>/dev/null); do sleep 0.1; done
          echo "the server says: $page"
          touch /shared/done
      resources:
        limits: { cpu: 500m, memory: 64Mi }
      volumeMounts:
        - { name: shared, mountPath: /shared }
  volumes:
    - name: site
      configMap: { name: site }
    - name: shared
      emptyDir: {}
