{{- define "splitway.selector" -}}
app.kubernetes.io/name: splitway
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "splitway.labels" -}}
{{ include "splitway.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* For RBAC outside the release's namespace. Neither part can hold a colon, so no two releases collide. */}}
{{- define "splitway.qualifiedName" -}}
{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{/* NAMESPACE/NAME */}}
{{- define "splitway.defaultCertificate" -}}
{{ if not (contains "/" .Values.defaultCertificate) }}{{ .Release.Namespace }}/{{ end }}{{ .Values.defaultCertificate }}
{{- end }}

{{/* A role and its binding. Takes root, name, rules and, unless it is for the whole cluster, namespace.
It is bound to subjects, or else to the release's ServiceAccount. */}}
{{- define "splitway.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "splitway.labels" .root | nindent 4 }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "splitway.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name | quote }}
subjects:
  {{- with .subjects }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  - kind: ServiceAccount
    name: {{ .root.Release.Name | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
{{- end }}

{{- define "splitway.webhookName" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.splitway.io
{{- end }}

{{/* What every webhook has. One second is the shortest timeout that Kubernetes takes. */}}
{{- define "splitway.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
timeoutSeconds: 1
clientConfig:
  service:
    name: {{ .Release.Name }}-webhook
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "splitway.webhook.watched" -}}
{{ include "splitway.webhook" . }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    {{- with .Values.watchNamespaces }}
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
{{- end }}
