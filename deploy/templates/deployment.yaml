{{- include "portledger.makeCertificate" . -}}
{{- $name := include "portledger.name" . -}}
{{- if and (not .Values.audit) (not (and .Values.url (or .Values.token .Values.existingSecret))) (lookup "v1" "Namespace" "" "kube-system") }}
{{- fail "set url, and token or existingSecret: without them the webhook cannot start, and no pod would be bound" }}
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
        checksum/secrets: {{ list .Values.token .Values.ca .Values.certificate.made | toJson | sha256sum }}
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
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - kube-sync
            - --webhook=:{{ .Values.port }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- if .Values.audit }}
            - --audit
            {{- else if eq .Values.failurePolicy "Ignore" }}
            - --fail-open
            {{- end }}
          env:
            - { name: PORTLEDGER_URL, value: {{ quote .Values.url }} }
            - name: PORTLEDGER_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ .Values.existingSecret | default $name | quote }}, key: token }
            {{- if .Values.ca }}
            - { name: NODE_EXTRA_CA_CERTS, value: /service/ca.crt }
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: service, mountPath: /service, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: {{ .Values.certificate.existingSecret | default (printf "%s-tls" $name) | quote }} }
        - name: service
          secret:
            secretName: {{ $name }}
            items: [{ key: ca.crt, path: ca.crt }]
