# The token that the API server shows the webhook. The user's name is the webhook's host[:port].
apiVersion: v1
kind: Config
users:
  - name: portledger.example.com
    user:
      token: KUBERNETES_TOKEN
