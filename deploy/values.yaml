# Allows clashes of fixed ports, and tells of them. Set it to false to enforce.
audit: true
# What becomes of a pod with fixed ports while the service or the webhook is away. With Fail it
# waits, and with Ignore it goes ahead unguarded. Audit mode always uses Ignore.
failurePolicy: Fail

# Ranges to pick from, such as {name: games, ports: 7000-7999, nodeSelector: {role: game}}.
# Without a nodeSelector, every node has it. Of two with one name, a node has the first that fits.
pools: []
# Ports that no pod gets, such as {name: ssh, ports: 22, protocols: [TCP], nodeSelector: {}}.
reservations: []

# The service that the chart runs, unless there is a url.
service:
  resources:
    requests: { cpu: 100m, memory: 256Mi }
  # It needs no volume. With one, its history outlives its pod.
  persistence:
    enabled: false
    size: 2Gi
    storageClassName: ""
    existingClaim: ""

# The address of a Portledger service elsewhere.
url: ""
# A Secret that has its token, of the role `kubernetes`, under the key `token`.
existingSecret: ""
# Or the token itself, which Helm then keeps in its history.
token: ""
# The authority that signed that service's certificate, in PEM, if it is a private one.
ca: ""

# kube-system, the release's own namespace and those of the usual network plugins are never guarded.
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

# By default kube-sync makes a certificate that lasts ten years, and keeps it across upgrades.
certificate:
  # A kubernetes.io/tls Secret for the Service's name, such as one that cert-manager renews.
  existingSecret: ""
  # Its authority, in PEM. Leave it empty if something injects it.
  ca: ""
  # For both webhook configurations, such as cert-manager.io/inject-ca-from.
  annotations: {}

networkPolicy:
  enabled: true
  # Who may reach the webhook's port and read its metrics; anyone if it is empty.
  from: []

# A PodMonitor and a PrometheusRule, for the Prometheus operator.
alerts:
  enabled: false
  labels: {}

test:
  # Where `helm test` makes its pod: a guarded namespace that allows host ports. By default the
  # first of namespaces.include, or `default`.
  namespace: ""
