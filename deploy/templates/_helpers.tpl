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

{{- define "portledger.ports" -}}
{{- range concat (.Values.pools | default list) (.Values.reservations | default list) -}}
{{- $ends := splitList "-" (toString .ports) -}}
{{- if or (lt (int (first $ends)) 1) (gt (int (first $ends)) (int (last $ends))) (gt (int (last $ends)) 65535) -}}
{{- fail (printf "ports: %v must run upwards, within 1 to 65535" .ports) -}}
{{- end -}}
{{- end -}}
{{ dict "pools" (.Values.pools | default list) "reservations" (.Values.reservations | default list) | toJson }}
{{- end -}}

{{/* What all containers share. */}}
{{- define "portledger.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{- define "portledger.configuration" -}}
name: {{ include "portledger.name" . }}
labels: {{- include "portledger.labels" . | nindent 2 }}
# Or AKS writes to the namespaceSelector, which the next upgrade then conflicts with.
annotations: {{ merge (dict "admissions.enforcer/disabled" "true") (.Values.certificate.annotations | default dict) | toJson }}
{{- end -}}

{{/* What all webhooks share. kube-sync adds the secret path, and its own authority. */}}
{{- define "portledger.webhook" -}}
{{- $values := .Values -}}
clientConfig:
  service:
    name: {{ include "portledger.name" . }}
    namespace: {{ .Release.Namespace | quote }}
  {{- if and $values.certificate.existingSecret $values.certificate.ca }}
  caBundle: {{ b64enc $values.certificate.ca }}
  {{- end }}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
namespaceSelector:
  matchExpressions:
    {{- /* In `default`, where users have pods too, the webhook's own are told by their name. */}}
    {{- $exempt := without (list "kube-system" .Release.Namespace) "default" }}
    {{- /* The webhook's pods need their network, and a binding shows no priority class. */}}
    {{- $network := "calico-apiserver calico-system tigera-operator cilium kube-flannel kube-ovn kube-router antrea-system weave ovn-kubernetes openshift-multus openshift-network-operator openshift-ovn-kubernetes openshift-sdn openshift-dns" }}
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat $exempt (splitList " " $network) (toStrings $values.namespaces.exclude) | uniq | toJson }}
    {{- with $values.namespaces.include }}
    - key: kubernetes.io/metadata.name
      operator: In
      values: {{ toStrings . | toJson }}
    {{- end }}
    {{- with $values.namespaces.matchExpressions }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}

{{/* The conditions of the webhooks that judge ports. A binding has no spec to go by. */}}
{{- define "portledger.mayClaimPorts" -}}
- name: may-claim-ports
  expression: >-
    request.kind.kind != 'Pod' ||
    object.metadata.?annotations['portledger/ports'].hasValue() ||
    (object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : []))
    .exists(c, has(c.ports) && c.ports.exists(p, has(p.hostPort)))
- name: not-critical
  expression: >-
    !(object.?spec.priorityClassName.orValue('') in ['system-cluster-critical', 'system-node-critical'])
- name: not-its-own-pod
  expression: >-
    request.namespace != '{{ .Release.Namespace }}' ||
    !(has(object.metadata.name) ? object.metadata.name : object.metadata.generateName)
    .matches('^{{ include "portledger.name" . }}-(test$|service-|[bcdfghjklmnpqrstvwxz2-9]{4,10}-)')
{{- end -}}
