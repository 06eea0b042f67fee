{{- include "portledger.makeCertificate" . -}}
apiVersion: v1
kind: Secret
metadata: {{- include "portledger.metadata" . | nindent 2 }}
data:
  token: {{ b64enc .Values.token | quote }}
  ca.crt: {{ b64enc .Values.ca | quote }}
{{- with .Values.certificate.made }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "portledger.name" $ }}-tls
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "portledger.labels" $ | nindent 4 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
