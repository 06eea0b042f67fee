# Its author does not know that the host already uses 4194.
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
    - name: web
      image: nginx
      ports:
        - { containerPort: 80, hostPort: 4194 }
