services:
  web:
    image: busybox
    command: ["sh", "-c", "echo hello from $$PROJECT >/index.html; exec httpd -f -p 80 -h /"]
    environment:
      PROJECT: ${COMPOSE_PROJECT_NAME}
    ports: ["8080:80"]
    stop_grace_period: 0s
