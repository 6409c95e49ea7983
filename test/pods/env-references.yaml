# Single keys of ConfigMaps and Secrets; what is optional and missing is left out.
apiVersion: v1
kind: ConfigMap
metadata: { name: env-references }
data: { level: $(NAMESPACE), dotted.name: kept }
---
apiVersion: v1
kind: Secret
metadata: { name: env-references }
stringData: { word: 'sésame' }
---
apiVersion: v1
kind: Pod
metadata: { name: env-references }
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: lab/entrypoint
      imagePullPolicy: IfNotPresent
      command: [env]
      args: [-u, HOME, sh, -c, 'echo "$1"; tr "\0" "\n" </proc/1/environ | grep -E "^(T_|WHO)" | sort', sh, $(T_BOTH)]
      envFrom:
        - { prefix: T_, configMapRef: { name: env-references } }
        - { configMapRef: { name: absent, optional: true } }
        - { secretRef: { name: absent, optional: true } }
      env:
        - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
        - { name: T_LEVEL, valueFrom: { configMapKeyRef: { name: env-references, key: level } } }
        - { name: T_WORD, valueFrom: { secretKeyRef: { name: env-references, key: word } } }
        - { name: T_NO_KEY, valueFrom: { configMapKeyRef: { name: env-references, key: absent, optional: true } } }
        - { name: T_NO_SECRET, valueFrom: { secretKeyRef: { name: absent, key: word, optional: true } } }
        - { name: T_BOTH, value: '$(T_WORD)@$(NAMESPACE) $(T_NO_KEY) $$$(T_WORD) $(' }
        - { name: WHO, value: '' }
