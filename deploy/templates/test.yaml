{{- $name := printf "%s-test" (include "portledger.name" .) -}}
{{- $guarded := (.Values.test).namespace | default (first (toStrings .Values.namespaces.include)) | default "default" -}}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" | toJson -}}
apiVersion: v1
kind: ServiceAccount
metadata: { name: {{ $name }}, namespace: {{ quote .Release.Namespace }}, annotations: {{ $hook }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: {{ $name }}, namespace: {{ quote $guarded }}, annotations: {{ $hook }} }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: {{ $name }}, namespace: {{ quote $guarded }}, annotations: {{ $hook }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }} }
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  # If it fails it stays, for its log.
  annotations: { helm.sh/hook: test, helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded" }
spec:
  restartPolicy: Never
  serviceAccountName: {{ $name }}
  imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
  nodeSelector: {{ toJson .Values.nodeSelector }}
  tolerations: {{ toJson .Values.tolerations }}
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: test
      {{- include "portledger.container" . | nindent 6 }}
      args: [kube-test, --namespace={{ $guarded }}]
