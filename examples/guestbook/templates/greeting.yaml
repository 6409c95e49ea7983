apiVersion: guestbook.example/v1
kind: Greeting
metadata:
  {{- include "guestbook.metadata" . | nindent 2 }}
spec:
  text: {{ .Values.greeting | quote }}
