{{- if not .Values.url -}}
{{- $name := printf "%s-service" (include "portledger.name" .) -}}
{{- $keys := printf "%s-keys" (include "portledger.name" .) -}}
{{- /* With --reuse-values, an upgrade has only the values that the old chart knew. */ -}}
{{- $service := .Values.service | default dict -}}
{{- $volume := $service.persistence | default dict -}}
{{- $selector := dict "portledger/service" (include "portledger.name" .) -}}
{{- $labels := merge (dict "app.kubernetes.io/name" "portledger-service") $selector (include "portledger.labels" . | fromYaml) -}}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels | toJson -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{ $metadata }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata: {{ $metadata }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - { name: https, port: 8787, targetPort: https }
{{- if and $volume.enabled (not $volume.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{ $metadata }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $volume.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ $volume.size | default "2Gi" | quote }} }
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ $metadata }}
spec:
  # Two would be two ledgers.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations:
        # By default it would stay on a lost node for five minutes.
        - { key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10 }
        - { key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10 }
        {{- range .Values.tolerations }}
        - {{ toJson . }}
        {{- end }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        {{- if $volume.enabled }}
        fsGroup: 65532
        {{- end }}
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: serve
          {{- include "portledger.container" . | nindent 10 }}
          args: [serve, --host=0.0.0.0, --port=8787, --data=/data/ledger, --tls-cert=/keys/tls.crt, --tls-key=/keys/tls.key]
          env:
            - name: PORTLEDGER_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ $keys }}, key: admin-token }
            # For the commands that kubectl exec runs here.
            - { name: NODE_EXTRA_CA_CERTS, value: /keys/ca.crt }
          ports:
            - { name: https, containerPort: 8787 }
          readinessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            initialDelaySeconds: 30
            timeoutSeconds: 10
          resources: {{ $service.resources | default dict | toJson }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            - { name: keys, mountPath: /keys, readOnly: true }
      volumes:
        - name: data
          {{- if $volume.enabled }}
          persistentVolumeClaim: { claimName: {{ $volume.existingClaim | default $name | quote }} }
          {{- else }}
          emptyDir: {}
          {{- end }}
        - { name: tmp, emptyDir: {} }
        # With these named, the pod waits until kube-sync has made them.
        - name: keys
          secret:
            secretName: {{ $keys }}
            items: [{ key: ca.crt, path: ca.crt }, { key: tls.crt, path: tls.crt }, { key: tls.key, path: tls.key }]
{{- end }}
