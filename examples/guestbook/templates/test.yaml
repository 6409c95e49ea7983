# The page shows the greeting only if the Service, the token and the Role all work.
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 120
  automountServiceAccountToken: false
  containers:
    - name: visit
      image: {{ .Values.image | quote }}
      env:
        - { name: GREETING, value: {{ .Values.greeting | quote }} }
      command: [sh, -c, 'trap "exit 1" TERM; until timeout 5 wget -qO- http://{{ .Release.Name }} | grep -Fx -e "$GREETING"; do sleep 1; done']
