# One pod of deployment.yaml for each 100 requests a second, over both revisions.
# Needs the rules in prometheus-adapter.yaml.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shop
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric:
          name: workload_requests_per_second
          selector:
            matchLabels: {kind: deployment, workload: shop}
        target: {type: AverageValue, averageValue: "100"}
