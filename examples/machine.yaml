# A whole Debian, with systemd and cloud-init, beside an ordinary container. They share localhost.
#
#   sudo incus image copy images:debian/12/cloud local: --alias debian
#   sudo lxpod run examples/machine.yaml
apiVersion: v1
kind: Pod
metadata:
  name: machine
spec:
  containers:
    - name: system
      image: local/debian
      env:
        - name: user-data
          value: |
            #cloud-config
            runcmd:
              - systemd-run python3 -m http.server --directory /etc 80
    - name: visitor
      image: busybox:1.36
      command:
        - sh
        - -c
        - |
          trap exit TERM
          until name=$(wget -qO- http://127.0.0.1/hostname 2>/dev/null); do sleep 1; done
          echo "a service of $name has answered"
          while :; do sleep 3600 & wait; done
