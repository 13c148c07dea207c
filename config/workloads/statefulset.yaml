# A StatefulSet whose new images are rolled out by traffic. See docs/workloads.md.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
  annotations:
    splitway.io/rollout: |
      steps: [5, 25, 50]
      max_unavailable: 1
spec:
  # No `updateStrategy.rollingUpdate.partition`, which Splitway sets.
  replicas: 4
  serviceName: store
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - name: store
          image: registry.example.com/store:v1
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /ready, port: http}
          # Keeps serving until every proxy has heard that the pod is leaving. Needs Kubernetes 1.30.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: store
spec:
  clusterIP: None
  selector: {app: store}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: store
spec:
  ingressClassName: splitway
  rules:
    - host: store.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: store, port: {name: http}}
