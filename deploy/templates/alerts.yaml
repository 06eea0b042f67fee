{{- if (.Values.alerts).enabled -}}
{{- $metadata := include "portledger.metadata" . | fromYaml -}}
{{- $_ := merge $metadata.labels (.Values.alerts.labels | default dict) -}}
{{- $own := printf "job=\"%s/%s\"" .Release.Namespace (include "portledger.name" .) -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels: {{- include "portledger.selector" . | nindent 6 }}
  podMetricsEndpoints:
    # The certificate is for the Service's name, and a scrape sends nothing secret.
    - { port: https, scheme: https, tlsConfig: { insecureSkipVerify: true } }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec:
  groups:
    - name: portledger
      rules:
        - alert: PortledgerWebhookDown
          expr: absent(up{ {{- $own -}} } == 1)
          for: 2m
          labels: { severity: {{ ternary "warning" "critical" .Values.audit }} }
          annotations: { summary: No replica of the Portledger webhook answers. }
        - alert: PortledgerServiceDown
          expr: max(portledger_kube_sync_service_up{ {{- $own -}} }) == 0
          for: 2m
          labels: { severity: {{ ternary "warning" "critical" .Values.audit }} }
          annotations: { summary: "The Portledger service takes no reports, so host ports are not judged." }
        - alert: PortledgerClusterOutOfSight
          expr: min(portledger_kube_sync_view_age_seconds{ {{- $own -}} }) > 60
          for: 1m
          labels: { severity: warning }
          annotations: { summary: kube-sync cannot watch the cluster's pods. }
        - alert: PortledgerRefusesPods
          expr: sum(increase(portledger_webhook_reviews_total{ {{- $own -}} ,outcome!="allowed"}[5m])) > 0
          for: 15m
          labels: { severity: warning }
          annotations: { summary: "Pods keep being refused their host ports, or would be if this were no audit." }
{{- end }}
