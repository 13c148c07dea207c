# prometheus-adapter's configuration for hpa.yaml and hpa-two-services.yaml.
# Prometheus must scrape every replica of Splitway with honor_labels, as the chart's ServiceMonitor does.
externalRules:
  # Selected by `kind` and `workload`, in the autoscaler's namespace.
  - seriesQuery: splitway_workload_requests_total
    name: {as: workload_requests_per_second}
    resources:
      overrides:
        namespace: {resource: namespace}
    metricsQuery: sum(rate(<<.Series>>{<<.LabelMatchers>>}[1m]))
  # Selected by `service`. A backend is NAMESPACE/SERVICE:PORT, which no label selector can spell.
  - seriesQuery: splitway_backend_requests_total
    name: {as: service_requests_per_second}
    resources:
      overrides:
        namespace: {resource: namespace}
    metricsQuery: sum(rate(<<.Series>>{backend=~"<<.LabelValuesByName.namespace>>/<<.LabelValuesByName.service>>:.+"}[1m]))
