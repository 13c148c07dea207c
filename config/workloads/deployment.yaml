# A Deployment whose new images are rolled out by traffic. See docs/workloads.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations:
    splitway.io/rollout: |
      steps: [1, 5, 25, 50]
      min_step: 2m
spec:
  # No `replicas`, which hpa.yaml or keda.yaml sets.
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: shop
          image: registry.example.com/shop:v1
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
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
spec:
  ingressClassName: splitway
  rules:
    - host: shop.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: shop, port: {name: http}}
