apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "guestbook.metadata" . | nindent 2 }}
data:
  {{- (.Files.Glob "files/*").AsConfig | nindent 2 }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "guestbook.metadata" . | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ .Values.storage.size | quote }} }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "guestbook.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "guestbook.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "guestbook.selector" . | nindent 8 }}
        {{- range $key, $value := .Values.podLabels }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      containers:
        - name: web
          image: {{ .Values.image | quote }}
          command: [sh, -c, 'touch /data/entries; trap exit TERM; httpd -f -p 8080 -h /site & wait']
          env:
            - { name: GREETING, value: {{ .Release.Name | quote }} }
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            tcpSocket: { port: http }
            periodSeconds: 1
          volumeMounts:
            - { name: files, mountPath: /site/cgi-bin/index.cgi, subPath: index.cgi }
            - { name: data, mountPath: /data }
        - name: api
          image: {{ .Values.proxyImage | quote }}
          imagePullPolicy: IfNotPresent
          command: [nginx, -c, /config/nginx.conf]
          volumeMounts:
            - { name: files, mountPath: /config }
      volumes:
        - name: files
          configMap: { name: {{ .Release.Name | quote }}, defaultMode: 0555 }
        - name: data
          persistentVolumeClaim: { claimName: {{ .Release.Name | quote }} }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "guestbook.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "guestbook.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 80, targetPort: http }
