{{- with .Values.ingress }}
{{- if .enabled }}
{{- if not .tlsSecret }}
{{- /* An upgrade keeps the certificate, unless the host has changed. */}}
{{- $stored := lookup "v1" "Secret" $.Release.Namespace $.Release.Name }}
{{- $data := $stored.data }}
{{- if ne (dig "metadata" "annotations" "guestbook.example/host" "" $stored) .host }}
{{- $made := genSelfSignedCertWithKey .host nil (list .host) 3650 (genPrivateKey "ecdsa") }}
{{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "guestbook.metadata" $ | nindent 2 }}
  annotations:
    guestbook.example/host: {{ quote .host }}
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "guestbook.metadata" $ | nindent 2 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ .tlsSecret | default $.Release.Name | quote }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ quote $.Release.Name }}, port: { name: http } }
{{- end }}
{{- end }}
