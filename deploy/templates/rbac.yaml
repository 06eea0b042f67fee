apiVersion: v1
kind: ServiceAccount
metadata: {{- include "portledger.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "portledger.name" . }}
  labels: {{- include "portledger.labels" . | nindent 4 }}
rules:
  - { apiGroups: [""], resources: [pods, nodes], verbs: [list, watch] }
  - { apiGroups: [""], resources: [events], verbs: [create] }
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ include "portledger.name" . }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "portledger.name" . }}
  labels: {{- include "portledger.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "portledger.name" . }} }
subjects:
  - { kind: ServiceAccount, name: {{ include "portledger.name" . }}, namespace: {{ .Release.Namespace | quote }} }
