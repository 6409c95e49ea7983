{{- define "guestbook.selector" -}}
app.kubernetes.io/name: guestbook
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "guestbook.metadata" -}}
name: {{ .Release.Name | quote }}
labels:
  {{- include "guestbook.selector" . | nindent 2 }}
{{- end }}
