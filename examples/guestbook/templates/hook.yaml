# Notes each revision in the book.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-note
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: note
          image: {{ .Values.image | quote }}
          command: [sh, -c, 'echo "revision {{ .Release.Revision }}" >>/data/entries']
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: {{ .Release.Name | quote }} }
