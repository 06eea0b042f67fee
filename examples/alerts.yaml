# Alert rules for Prometheus. They expect /v1/metrics to be scraped as the job "portledger".
groups:
  - name: portledger
    rules:
      - alert: PortledgerDown
        expr: absent(up{job="portledger"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No instance of Portledger answers, so no port is granted.
      # Each instance of a cluster gives the same counts. The metric has the label `severity`.
      - alert: PortledgerCritical
        expr: max by (reason, severity) (portledger_problems{severity="critical"}) > 0
        for: 2m
        annotations: &problems
          summary: "Portledger lists {{ $value }} of {{ $labels.reason }}."
          description: Run portledger doctor to see which, and what to do next.
      - alert: PortledgerWarning
        expr: max by (reason, severity) (portledger_problems{severity="warning"}) > 0
        for: 15m
        annotations: *problems
