{{- $name := include "portledger.name" . -}}
{{- if and .Values.url (not (or .Values.token .Values.existingSecret)) (lookup "v1" "Namespace" "" "kube-system") }}
{{- fail "url needs existingSecret, the name of a Secret that has a token of the role kubernetes under the key token" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "portledger.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # On the host's network, a new pod may need the port of an old one.
    rollingUpdate: { maxSurge: 1, maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }} }
  selector:
    matchLabels: {{- include "portledger.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "portledger.labels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ list .Values.token .Values.ca (include "portledger.ports" .) | toJson | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "portledger.selector" . | nindent 14 }}
      # Or a Service named `portledger` would set PORTLEDGER_PORT and its like.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: kube-sync
          {{- include "portledger.container" . | nindent 10 }}
          args:
            - kube-sync
            - --webhook=:{{ .Values.port }}
            - --chart={{ .Release.Namespace }}/{{ $name }}
            - --ports=/ports/ports.json
            {{- if .Values.certificate.existingSecret }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- if .Values.audit }}
            - --audit
            {{- else if eq .Values.failurePolicy "Ignore" }}
            - --fail-open
            {{- end }}
          {{- if .Values.url }}
          env:
            - { name: PORTLEDGER_URL, value: {{ quote .Values.url }} }
            - name: PORTLEDGER_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ .Values.existingSecret | default $name | quote }}, key: token }
            {{- if .Values.ca }}
            - { name: NODE_EXTRA_CA_CERTS, value: /service/ca.crt }
            {{- end }}
          {{- end }}
          ports:
            - { name: https, containerPort: {{ .Values.port }} }
          readinessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            tcpSocket: { port: https }
            initialDelaySeconds: 10
          lifecycle:
            # Until the API servers have stopped calling this replica.
            preStop:
              sleep: { seconds: 5 }
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - { name: ports, mountPath: /ports, readOnly: true }
            {{- if .Values.certificate.existingSecret }}
            - { name: tls, mountPath: /tls, readOnly: true }
            {{- end }}
            {{- if and .Values.url .Values.ca }}
            - { name: service, mountPath: /service, readOnly: true }
            {{- end }}
      volumes:
        - { name: ports, configMap: { name: {{ $name }} } }
        {{- with .Values.certificate.existingSecret }}
        - { name: tls, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- if and .Values.url .Values.ca }}
        - name: service
          secret:
            secretName: {{ $name }}
            items: [{ key: ca.crt, path: ca.crt }]
        {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "portledger.metadata" . | nindent 2 }}
data:
  ports.json: {{ include "portledger.ports" . | quote }}
