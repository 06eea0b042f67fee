apiVersion: v1
kind: Pod
metadata:
  name: match-42
  annotations:
    portledger/ports: |
      - {name: game, protocols: [TCP, UDP], pool: 7000-7999}
      - {name: voice, protocols: [UDP], pool: 40000-40999, count: 16}
spec:
  hostNetwork: true
  restartPolicy: Never
  containers:
    - name: server
      image: game-server:1.0
      args: ["--port=$(PORTLEDGER_PORT_GAME)", "--first-voice-port=$(PORTLEDGER_PORT_VOICE)"]
