# Flagger's checks of a canary behind Splitway. Set each `address`: docs/analysis.md shows how.
# They cover every Ingress and route of the Canary's namespace that leads to its canary Service.
apiVersion: flagger.app/v1beta1
kind: MetricTemplate
metadata:
  name: splitway-error-rate
spec:
  provider:
    type: prometheus
    address: http://prometheus.monitoring:9090
  # The percentage of requests with a 5xx. A status has no series until it occurs, hence `or vector(0)`.
  # With no request at all there is no value, so an untried canary does not pass.
  query: |
    100 * (
      sum(rate(splitway_requests_total{
        route=~"(httproute/|grpcroute/)?{{ namespace }}/[^/]+",
        variant=~"{{ service }}-canary(:.+)?",
        code=~"5.."
      }[{{ or interval "1m" }}])) or vector(0)
    ) / (
      sum(rate(splitway_requests_total{
        route=~"(httproute/|grpcroute/)?{{ namespace }}/[^/]+",
        variant=~"{{ service }}-canary(:.+)?"
      }[{{ or interval "1m" }}])) > 0
    )
---
apiVersion: flagger.app/v1beta1
kind: MetricTemplate
metadata:
  name: splitway-duration
spec:
  provider:
    type: prometheus
    address: http://prometheus.monitoring:9090
  # The 99th percentile, in milliseconds. The comparison drops the NaN of an idle canary.
  query: |
    1000 * histogram_quantile(0.99, sum by (le) (rate(splitway_request_duration_seconds_bucket{
      route=~"(httproute/|grpcroute/)?{{ namespace }}/[^/]+",
      variant=~"{{ service }}-canary(:.+)?"
    }[{{ or interval "1m" }}]))) >= 0
