{{- $service := .Values.service -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "splitway.labels" . | nindent 4 }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- $fields := list "ipFamilyPolicy" "ipFamilies" }}
  {{- /* Kubernetes refuses a field that the Service's type has no use for. */}}
  {{- if ne $service.type "ClusterIP" }}
  {{- $fields = append $fields "externalTrafficPolicy" }}
  {{- end }}
  {{- if eq $service.type "LoadBalancer" }}
  {{- $fields = concat $fields (list "loadBalancerClass" "loadBalancerSourceRanges") }}
  {{- if eq (toString $service.externalTrafficPolicy) "Local" }}
  {{- $fields = append $fields "healthCheckNodePort" }}
  {{- end }}
  {{- end }}
  {{- range $field := $fields }}
  {{- with get $service $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  selector:
    {{- include "splitway.selector" . | nindent 4 }}
  ports:
    {{- range $name := list "http" "https" }}
    - name: {{ $name }}
      port: {{ get $service.ports $name }}
      targetPort: {{ $name }}
      {{- with and (ne $service.type "ClusterIP") (get ($service.nodePorts | default dict) $name) }}
      nodePort: {{ . }}
      {{- end }}
    {{- end }}
