{{- define "portledger.name" -}}
{{- ternary .Release.Name (printf "%s-portledger" .Release.Name) (contains "portledger" .Release.Name) | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "portledger.selector" -}}
app.kubernetes.io/name: portledger
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "portledger.labels" -}}
{{ include "portledger.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "portledger.metadata" -}}
name: {{ include "portledger.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "portledger.labels" . | nindent 2 }}
{{- end -}}

{{/* Leaves it in .Values, so that every template of one rendering has the same one. */}}
{{- define "portledger.makeCertificate" -}}
{{- if not (or .Values.certificate.existingSecret .Values.certificate.made) -}}
{{- $name := include "portledger.name" . -}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name)).data -}}
{{- if not $data -}}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace -}}
{{- $ca := genCA $name 3650 -}}
{{- $cert := genSignedCert $name nil (list $host) 3650 $ca -}}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) -}}
{{- end -}}
{{- $_ := set .Values.certificate "made" $data -}}
{{- end -}}
{{- end -}}

{{/* What all webhooks share. Takes the root context and a path. */}}
{{- define "portledger.webhook" -}}
{{- $root := index . 0 -}}
{{- $values := $root.Values -}}
clientConfig:
  service:
    name: {{ include "portledger.name" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
    path: {{ index . 1 }}
  {{- with ternary (b64enc $values.certificate.ca) (get ($values.certificate.made | default dict) "ca.crt") (not $values.certificate.made) }}
  caBundle: {{ . }}
  {{- end }}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
namespaceSelector:
  matchExpressions:
    {{- /* In `default`, where users have pods too, the webhook's own are told by their name. */}}
    {{- $exempt := without (list "kube-system" $root.Release.Namespace) "default" }}
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat $exempt $values.namespaces.exclude | uniq | toJson }}
    {{- with $values.namespaces.include }}
    - key: kubernetes.io/metadata.name
      operator: In
      values: {{ toJson . }}
    {{- end }}
    {{- with $values.namespaces.matchExpressions }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{/* What the two webhooks that decide share. Takes the root context. */}}
{{- define "portledger.guard" -}}
failurePolicy: {{ ternary "Ignore" .Values.failurePolicy .Values.audit }}
timeoutSeconds: 10
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE]
    resources: [pods, pods/binding, bindings]
matchConditions:
  - name: not-its-own-pod
    expression: >-
      request.namespace != '{{ .Release.Namespace }}' ||
      !(has(object.metadata.name) ? object.metadata.name : object.metadata.generateName).startsWith('{{ include "portledger.name" . }}-')
{{- end -}}
