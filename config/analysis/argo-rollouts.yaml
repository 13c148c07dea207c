# Argo Rollouts' checks of a canary behind Splitway. docs/analysis.md describes the arguments.
# They cover every Ingress and route of the namespace that leads to the canary Service.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: splitway
spec:
  args:
    - name: namespace
    - name: canary-service
    - {name: prometheus, value: "http://prometheus.monitoring:9090"}
    - {name: max-error-rate, value: "1"}
    - {name: max-duration, value: "500"}
    - {name: interval, value: 1m}
    - {name: count, value: "0"}
    - {name: failure-limit, value: "1"}
  # With no request there is no value. Neither condition then holds, which pauses the Rollout.
  metrics:
    - name: error-rate
      initialDelay: "{{ args.interval }}"
      interval: "{{ args.interval }}"
      count: "{{ args.count }}"
      failureLimit: "{{ args.failure-limit }}"
      successCondition: len(result) > 0 && result[0] <= {{ args.max-error-rate }}
      failureCondition: len(result) > 0 && result[0] > {{ args.max-error-rate }}
      provider:
        prometheus:
          address: "{{ args.prometheus }}"
          # The percentage of requests with a 5xx. A status has no series until it occurs, hence `or vector(0)`.
          query: |
            100 * (
              sum(rate(splitway_requests_total{
                route=~"(httproute/|grpcroute/)?{{ args.namespace }}/[^/]+",
                variant=~"{{ args.canary-service }}(:.+)?",
                code=~"5.."
              }[{{ args.interval }}])) or vector(0)
            ) / (
              sum(rate(splitway_requests_total{
                route=~"(httproute/|grpcroute/)?{{ args.namespace }}/[^/]+",
                variant=~"{{ args.canary-service }}(:.+)?"
              }[{{ args.interval }}])) > 0
            )
    - name: duration
      initialDelay: "{{ args.interval }}"
      interval: "{{ args.interval }}"
      count: "{{ args.count }}"
      failureLimit: "{{ args.failure-limit }}"
      successCondition: len(result) > 0 && result[0] <= {{ args.max-duration }}
      failureCondition: len(result) > 0 && result[0] > {{ args.max-duration }}
      provider:
        prometheus:
          address: "{{ args.prometheus }}"
          # The 99th percentile, in milliseconds. The comparison drops the NaN of an idle canary.
          query: |
            1000 * histogram_quantile(0.99, sum by (le) (rate(splitway_request_duration_seconds_bucket{
              route=~"(httproute/|grpcroute/)?{{ args.namespace }}/[^/]+",
              variant=~"{{ args.canary-service }}(:.+)?"
            }[{{ args.interval }}]))) >= 0
