# The server may read its own greeting, and nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "guestbook.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "guestbook.metadata" . | nindent 2 }}
rules:
  - apiGroups: [guestbook.example]
    resources: [greetings]
    resourceNames: [{{ .Release.Name | quote }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "guestbook.metadata" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name | quote }} }
subjects:
  - { kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }} }
