{{- $create := .Values.gatewayClass.create }}
{{- if and (not (kindIs "bool" $create)) (.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/GatewayClass") }}
{{- /* Helm refuses to take over an object that is not the release's, such as a class made by hand. */}}
{{- $found := lookup "gateway.networking.k8s.io/v1" "GatewayClass" "" .Values.gatewayClass.name }}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found }}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found }}
{{- $create = or (empty $found) (and (eq $name .Release.Name) (eq $namespace .Release.Namespace)) }}
{{- end }}
{{- if $create }}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ .Values.gatewayClass.name | quote }}
  labels:
    {{- include "splitway.labels" . | nindent 4 }}
spec:
  controllerName: {{ .Values.gatewayClass.controllerName | quote }}
{{- end }}
