{{/* The defaults are here and not in values.yaml, which `helm upgrade --reuse-values` does not read. */}}

{{- define "splitway.podLabels" -}}
{{- $own := include "splitway.labels" . }}
{{- $own }}
{{- range $name, $value := .Values.podLabels }}
{{- if hasKey (fromYaml $own) $name }}
{{- fail (printf "podLabels: %s is the chart's own label, and cannot be set" $name) }}
{{- end }}
{{ $name | quote }}: {{ $value | quote }}
{{- end }}
{{- end }}

{{/* Takes the defaults and the user's map, in which null or "" removes a key. Helm 3 forgets a null
at the next `--reuse-values`. */}}
{{- define "splitway.overlay" -}}
{{- $result := first . }}
{{- range $key, $value := last . }}
{{- if or (kindIs "invalid" $value) (eq (toString $value) "") }}
{{- $_ := unset $result $key }}
{{- else }}
{{- $_ := set $result $key $value }}
{{- end }}
{{- end }}
{{- toYaml $result }}
{{- end }}

{{- define "splitway.podSecurityContext" -}}
{{- $defaults := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- /* OpenShift refuses a user outside the namespace's range, and assigns one if none is named. */}}
{{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
{{- $defaults = merge $defaults (dict "runAsUser" 65532 "runAsGroup" 65532) }}
{{- end }}
{{- include "splitway.overlay" (list $defaults .Values.podSecurityContext) }}
{{- end }}

{{- define "splitway.securityContext" -}}
{{- $defaults := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- include "splitway.overlay" (list $defaults .Values.securityContext) }}
{{- end }}

{{- define "splitway.topologySpread" -}}
{{- $constraints := .Values.topologySpreadConstraints }}
{{- if not (kindIs "slice" $constraints) }}
{{- $constraints = list }}
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
{{- $constraints = append $constraints (dict "topologyKey" . "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "matchLabelKeys" (list "pod-template-hash")) }}
{{- end }}
{{- end }}
{{- $selector := dict "matchLabels" (include "splitway.selector" . | fromYaml) }}
{{- $result := list }}
{{- range $constraints }}
{{- $result = append $result (set (deepCopy .) "labelSelector" (.labelSelector | default $selector)) }}
{{- end }}
{{- toYaml $result }}
{{- end }}

{{/* A wait for the load balancer's health checks. Takes the root, the user's value, and the default
for a Service with `externalTrafficPolicy: Local`, whose balancer must follow pods from node to node. */}}
{{- define "splitway.balancerSeconds" -}}
{{- $values := (first .).Values }}
{{- if not (kindIs "invalid" (index . 1)) }}
{{- index . 1 | int }}
{{- else if has "Local" (list $values.service.externalTrafficPolicy $values.gateways.externalTrafficPolicy) }}
{{- last . }}
{{- else }}
{{- 0 }}
{{- end }}
{{- end }}
