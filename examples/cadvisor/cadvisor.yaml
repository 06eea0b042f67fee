# A monitoring agent that the host starts from a file, as a ContainerVM manifest.
version: v1beta2
id: cadvisor
containers:
  - name: cadvisor
    image: gcr.io/cadvisor/cadvisor:v0.49.1
    ports:
      - { name: metrics, hostPort: 4194, containerPort: 8080 }
    volumeMounts:
      - { name: sys, mountPath: /sys, readOnly: true }
volumes:
  - name: sys
    source: { hostDir: { path: /sys } }
