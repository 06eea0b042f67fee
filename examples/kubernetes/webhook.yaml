apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: portledger
webhooks:
  - name: host-ports.portledger.internal
    clientConfig:
      # End it in /audit, with failurePolicy: Ignore, to refuse nothing.
      url: https://portledger.example.com/v1/kubernetes/validate
      # Leave it out if a public authority signed the certificate.
      caBundle: CA_BUNDLE
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods, pods/binding, bindings]
    # A pod without host ports is created without a call. A binding has no spec to go by.
    matchConditions:
      - name: may-claim-ports
        expression: >-
          request.kind.kind != 'Pod' ||
          (has(object.metadata.annotations) && object.metadata.annotations.exists(key, key.startsWith('portledger'))) ||
          (object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : []))
          .exists(c, has(c.ports) && c.ports.exists(p, has(p.hostPort)))
    # So that the cluster can repair itself, and start kube-sync, while Portledger is down.
    namespaceSelector:
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system] }
    failurePolicy: Fail
    timeoutSeconds: 10
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
