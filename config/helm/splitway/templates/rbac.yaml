{{- $name := include "splitway.qualifiedName" . }}
{{- $cluster := include "splitway.rules.cluster" . }}
{{- $watched := include "splitway.rules.watched" . }}
{{- if not .Values.watchNamespaces }}
{{- $cluster = print $cluster $watched }}
{{- else if .Values.ingressNginx }}
{{- $cluster = print $cluster (include "splitway.rules.nginx" .) }}
{{- end }}
{{ include "splitway.grant" (dict "root" . "name" $name "rules" $cluster) }}

{{- range .Values.watchNamespaces }}
{{ include "splitway.grant" (dict "root" $ "name" $name "namespace" . "rules" $watched) }}
{{- end }}

{{- if .Values.workloads.enabled }}
{{- $rules := include "splitway.rules.workloads" . }}
{{- range .Values.watchNamespaces | default (list "") }}
{{ include "splitway.grant" (dict "root" $ "name" (print $name ":workloads") "namespace" . "rules" $rules) }}
{{- end }}
{{ include "splitway.grant" (dict "root" . "name" (print $name ":webhook") "rules" (include "splitway.rules.webhook" .)) }}
{{- end }}

{{- $own := include "splitway.rules.own" . }}
{{ include "splitway.grant" (dict "root" . "name" .Release.Name "namespace" .Release.Namespace "rules" $own) }}

{{- if and .Values.defaultCertificate .Values.watchNamespaces }}
{{- $secret := include "splitway.defaultCertificate" . | splitList "/" }}
{{- $rules := include "splitway.rules.certificate" (last $secret) }}
{{ include "splitway.grant" (dict "root" . "name" (print $name ":certificate") "namespace" (first $secret) "rules" $rules) }}
{{- end }}

{{- with .Values.rolloutReaders }}
{{- $rules := include "splitway.rules.reader.cluster" $ }}
{{ include "splitway.grant" (dict "root" $ "name" (print $name ":rollout-reader") "rules" $rules "subjects" .) }}
{{- $rules = include "splitway.rules.reader.own" $ }}
{{ include "splitway.grant" (dict "root" $ "name" (print $.Release.Name ":rollout-reader") "namespace" $.Release.Namespace "rules" $rules "subjects" .) }}
{{- end }}
