# One pod of deployment.yaml for each 100 requests a second, over both revisions.
# Put your own namespace in the query, and your Prometheus in serverAddress.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shop
spec:
  scaleTargetRef: {name: shop}
  minReplicaCount: 2
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: sum(rate(splitway_workload_requests_total{namespace="default",kind="deployment",workload="shop"}[1m]))
        threshold: "100"
        ignoreNullValues: "false" # No data is an error, and not a rate of 0.
