{{- include "portledger.makeCertificate" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "portledger.name" . }}
  labels: {{- include "portledger.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.certificate.annotations }}
webhooks:
  - name: picks.portledger.internal
    {{- include "portledger.webhook" (list . "/mutate") | nindent 4 }}
    # So that a sidecar which another webhook adds gets the variables too.
    reinvocationPolicy: IfNeeded
    {{- include "portledger.guard" . | nindent 4 }}
      # A binding has no spec to go by.
      - name: may-ask-for-picks
        expression: >-
          request.kind.kind != 'Pod' ||
          (has(object.metadata.annotations) && 'portledger/ports' in object.metadata.annotations)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "portledger.name" . }}
  labels: {{- include "portledger.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.certificate.annotations }}
webhooks:
  - name: host-ports.portledger.internal
    {{- include "portledger.webhook" (list . "/validate") | nindent 4 }}
    {{- include "portledger.guard" . | nindent 4 }}
      - name: may-claim-ports
        expression: >-
          request.kind.kind != 'Pod' ||
          (has(object.metadata.annotations) && 'portledger/ports' in object.metadata.annotations) ||
          (object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : []))
          .exists(c, has(c.ports) && c.ports.exists(p, has(p.hostPort)))
  # It only gives warnings: of a workload's template, of a misspelt key, and of an edit.
  - name: annotations.portledger.internal
    {{- include "portledger.webhook" (list . "/validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, replicationcontrollers] }
      - { apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, daemonsets, statefulsets, replicasets] }
      - { apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs] }
    matchConditions:
      - name: has-annotations-of-ours
        expression: >-
          [object.metadata, object.?spec.template.metadata.orValue({}), object.?spec.jobTemplate.spec.template.metadata.orValue({})]
          .exists(m, has(m.annotations) && m.annotations.exists(key, key.lowerAscii().startsWith('portledger')))
      - name: is-news
        expression: >-
          request.kind.kind != 'Pod' || (request.operation == 'CREATE'
          ? !object.metadata.?annotations['portledger/ports'].hasValue()
          : object.metadata.?annotations['portledger/ports'].orValue('') != oldObject.metadata.?annotations['portledger/ports'].orValue(''))
