apiVersion: v1
kind: Service
metadata: {{- include "portledger.metadata" . | nindent 2 }}
spec:
  selector: {{- include "portledger.selector" . | nindent 4 }}
  ports:
    - { name: https, port: 443, targetPort: https }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "portledger.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "portledger.selector" . | nindent 6 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "portledger.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "portledger.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - { port: {{ .Values.port }}, protocol: TCP }
      {{- with .Values.networkPolicy.from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
