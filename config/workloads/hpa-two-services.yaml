# Two Deployments behind two Services, each with one pod for each 100 requests a second that it gets.
# They shrink slowly, since a rollback returns all traffic at once.
# Needs the rules in prometheus-adapter.yaml.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: api-v1
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api-v1}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric:
          name: service_requests_per_second
          selector:
            matchLabels: {service: api-v1}
        target: {type: AverageValue, averageValue: "100"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 1800}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: api-v2
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api-v2}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric:
          name: service_requests_per_second
          selector:
            matchLabels: {service: api-v2}
        target: {type: AverageValue, averageValue: "100"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 1800}
