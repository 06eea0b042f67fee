# kube-sync fills it with its certificate, the service's token and the key of the webhook's path.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "portledger.name" . }}-keys
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "portledger.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "portledger.metadata" . | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [secrets], resourceNames: [{{ include "portledger.name" . }}-keys], verbs: [get, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "portledger.metadata" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "portledger.name" . }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "portledger.name" . }}, namespace: {{ .Release.Namespace | quote }} }
{{- if and .Values.url (or .Values.token .Values.ca) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "portledger.metadata" . | nindent 2 }}
data:
  token: {{ b64enc .Values.token | quote }}
  ca.crt: {{ b64enc .Values.ca | quote }}
{{- end }}
