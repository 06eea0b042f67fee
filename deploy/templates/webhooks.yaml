apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "portledger.configuration" . | nindent 2 }}
webhooks:
  # A pod that asks for a pick must not start without one, so this fails closed in an audit too.
  - name: picks.portledger.internal
    {{- include "portledger.webhook" . | nindent 4 }}
    failurePolicy: Fail
    timeoutSeconds: 10
    # So that a sidecar which another webhook adds gets the variables too.
    reinvocationPolicy: IfNeeded
    rules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods] }
    matchConditions:
      - name: asks-for-ports
        expression: object.metadata.?annotations['portledger/ports'].hasValue()
  {{- if not .Values.audit }}
  - name: steering.portledger.internal
    {{- include "portledger.webhook" . | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods] }
    matchConditions:
      - name: has-fixed-ports-alone
        expression: "!has(object.spec.nodeName) && !object.metadata.?annotations['portledger/ports'].hasValue()"
      {{- include "portledger.mayClaimPorts" . | nindent 6 }}
  {{- end }}
  # So that the file of a pod which was steered can be applied again.
  - name: reapplying.portledger.internal
    {{- include "portledger.webhook" . | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules:
      - { apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods] }
    matchConditions:
      - name: loses-its-affinity
        expression: >-
          oldObject.metadata.?annotations['portledger/steered'].hasValue() &&
          object.spec.?affinity != oldObject.spec.?affinity
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "portledger.configuration" . | nindent 2 }}
webhooks:
  - name: host-ports.portledger.internal
    {{- include "portledger.webhook" . | nindent 4 }}
    failurePolicy: {{ ternary "Ignore" .Values.failurePolicy .Values.audit }}
    timeoutSeconds: 10
    rules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, pods/binding, bindings] }
    matchConditions:
      {{- include "portledger.mayClaimPorts" . | nindent 6 }}
  - name: edits.portledger.internal
    {{- include "portledger.webhook" . | nindent 4 }}
    failurePolicy: Fail
    timeoutSeconds: 2
    rules:
      - { apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods] }
    matchConditions:
      - name: changes-its-ports
        expression: >-
          [object, oldObject].exists(pod, pod.metadata.?annotations.orValue({}).exists(key,
          (key == 'portledger/ports' || key.startsWith('portledger/port-')) &&
          object.metadata.?annotations[key] != oldObject.metadata.?annotations[key]))
  # It only gives warnings: of a workload's template, and of a misspelt key.
  - name: annotations.portledger.internal
    {{- include "portledger.webhook" . | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 2
    rules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods] }
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [replicationcontrollers] }
      - { apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, daemonsets, statefulsets, replicasets] }
      - { apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs] }
    matchConditions:
      - name: has-annotations-of-ours
        expression: >-
          [object.metadata, object.?spec.template.metadata.orValue({}), object.?spec.jobTemplate.spec.template.metadata.orValue({})]
          .exists(m, has(m.annotations) && m.annotations.exists(key, key.lowerAscii().startsWith('portledger')))
      - name: is-news
        expression: request.kind.kind != 'Pod' || !object.metadata.?annotations['portledger/ports'].hasValue()
