# The address of the Portledger service, which runs outside this cluster.
url: ""
# A token of the role `kubernetes`. Or name a Secret that has it under the key `token`.
token: ""
existingSecret: ""
# The authority that signed the service's certificate, in PEM, if it is a private one.
ca: ""

# Allows every pod, and tells what would have been refused. Set it to false to enforce.
audit: true
# What becomes of a pod while the service or the webhook is away. With Fail it waits, and with
# Ignore it goes ahead unguarded. Audit mode always uses Ignore.
failurePolicy: Fail

# kube-system and the release's own namespace are never guarded.
namespaces:
  # If it is not empty, only these are guarded.
  include: []
  exclude: []
  # Further requirements on a namespace's labels.
  matchExpressions: []

image:
  repository: portledger
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
port: 8443
# For a control plane that cannot reach pods' own addresses, such as EKS with a custom CNI.
hostNetwork: false
priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
resources:
  requests: { cpu: 50m, memory: 128Mi }
  limits: { memory: 512Mi }

# By default the chart makes a certificate that lasts ten years, and keeps it across upgrades.
certificate:
  # A kubernetes.io/tls Secret for the Service's name, such as one that cert-manager renews.
  existingSecret: ""
  # Its authority, in PEM. Leave it empty if something injects it.
  ca: ""
  # For both webhook configurations, such as cert-manager.io/inject-ca-from.
  annotations: {}

networkPolicy:
  enabled: true
  # Who may call the webhook and read its metrics; anyone if it is empty. The webhook takes no
  # token, so narrow this to the control plane and your Prometheus.
  from: []
