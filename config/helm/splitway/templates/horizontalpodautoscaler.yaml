{{- if (.Values.autoscaling).enabled }}
{{- /* The defaults of values.yaml are absent after `helm upgrade --reuse-values` from an older chart. */}}
{{- $autoscaling := .Values.autoscaling }}
{{- $min := $autoscaling.minReplicas | default 2 | int }}
{{- $max := $autoscaling.maxReplicas | default 10 | int }}
{{- if gt $min $max }}
{{- fail (printf "autoscaling.minReplicas is %d, which is above autoscaling.maxReplicas, %d" $min $max) }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "splitway.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ .Release.Name | quote }}
  minReplicas: {{ $min }}
  maxReplicas: {{ $max }}
  metrics:
    {{- with $autoscaling.metrics }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ $autoscaling.targetCPUUtilizationPercentage | default 80 }}
    {{- end }}
  {{- with $autoscaling.behavior }}
  behavior:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
