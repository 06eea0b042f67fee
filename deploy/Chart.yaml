apiVersion: v2
name: portledger
description: Guards a cluster's host ports, and picks free ones for its pods
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
