# Sources merge into one directory, and a ConfigMap's binary data is kept.
apiVersion: v1
kind: ConfigMap
metadata: { name: projected }
data: { text: words }
binaryData: { bytes: /wAB }
---
apiVersion: v1
kind: Secret
metadata: { name: projected }
stringData: { word: hush, unused: x }
---
apiVersion: v1
kind: Pod
metadata: { name: projected }
spec:
  restartPolicy: Never
  volumes:
    - name: v
      projected:
        defaultMode: 0640
        sources:
          - configMap: { name: projected }
          - configMap: { name: projected, items: [{ key: text, path: again, mode: 0444 }] }
          - configMap: { name: absent, optional: true }
          - secret: { name: projected, items: [{ key: word, path: secret/word, mode: 0600 }] }
          - secret: { name: absent, optional: true }
          - downwardAPI:
              items:
                - { path: name, mode: 0604, fieldRef: { fieldPath: metadata.name } }
                - { path: cpu, resourceFieldRef: { containerName: main, resource: requests.cpu, divisor: 1m } }
  containers:
    - name: main
      image: busybox:1.36
      resources: { requests: { cpu: 5m } }
      volumeMounts: [{ name: v, mountPath: /v }]
      command:
        - sh
        - -c
        - |
          cd /v; stat -Lc "%a %n" * secret/*; grep . text again secret/word name cpu; od -An -tx1 bytes
