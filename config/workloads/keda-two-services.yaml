# Two Deployments behind two Services, each with one pod for each 100 requests a second that it gets.
# They shrink slowly, since a rollback returns all traffic at once.
# Put your own namespace in the queries, and your Prometheus in serverAddress.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: api-v1
spec:
  scaleTargetRef: {name: api-v1}
  minReplicaCount: 2
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 1800}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: sum(rate(splitway_backend_requests_total{backend=~"default/api-v1:.+"}[1m]))
        threshold: "100"
        ignoreNullValues: "false" # No data is an error, and not a rate of 0.
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: api-v2
spec:
  scaleTargetRef: {name: api-v2}
  minReplicaCount: 2
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 1800}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: sum(rate(splitway_backend_requests_total{backend=~"default/api-v2:.+"}[1m]))
        threshold: "100"
        ignoreNullValues: "false" # No data is an error, and not a rate of 0.
