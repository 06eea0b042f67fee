# kube-scheduler --config
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
profiles:
  - schedulerName: default-scheduler
extenders:
  # Do not set enableHTTPS: without a CA it turns certificate checks off.
  - urlPrefix: https://scheduler:EXTENDER_TOKEN@portledger.example.com/v1/kubernetes/extender
    filterVerb: filter
    nodeCacheCapable: true
    # It only steers. The webhook has the last word.
    ignorable: true
    # The scheduler waits for it with each pod in turn, and by default for 5 s.
    httpTimeout: 500ms
    # Leave it out if a public authority signed the certificate.
    tlsConfig:
      caFile: /etc/kubernetes/portledger/ca.crt
