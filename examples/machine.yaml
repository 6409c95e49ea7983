# A whole Debian, with systemd and cloud-init, beside an ordinary container. They share localhost.
#
#   sudo incus image copy images:debian/12/cloud local: --alias debian
#   sudo lxpod run examples/machine.yaml
apiVersion: v1
kind: Pod
metadata: { name: machine }
spec:
  containers:
    - name: system
      image: local/debian # a system image: it boots systemd and runs cloud-init
      env:
        - name: user-data
          value: |
            #cloud-config
            runcmd: [systemd-run python3 -m http.server --directory /etc 80]
    - name: visitor
      image: busybox:1.36 # an OCI image
      command:
        - sh
        - -c
        - until name=$(wget -qO- 127.0.0.1/hostname 2>/dev/null); do sleep 1; done;
          echo "a service of $name has answered"; trap exit TERM; sleep 365d & wait
