# What `portledger kube-sync` needs of the cluster.
apiVersion: v1
kind: ServiceAccount
metadata: { name: portledger-kube-sync, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: portledger-kube-sync }
rules:
  - { apiGroups: [""], resources: [pods, nodes], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: portledger-kube-sync }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: portledger-kube-sync }
subjects:
  - { kind: ServiceAccount, name: portledger-kube-sync, namespace: kube-system }
