{{- define "splitway.rules.cluster" }}
- apiGroups: [networking.k8s.io]
  resources: [ingressclasses]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses]
  verbs: [get, list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses/status]
  verbs: [update, patch]
# A listener may admit routes by the labels of their namespace.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
{{- end }}

{{- define "splitway.rules.watched" }}
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses/status]
  verbs: [patch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways, httproutes, grpcroutes, referencegrants, backendtlspolicies, tlsroutes, listenersets]
  verbs: [get, list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways/status, httproutes/status, grpcroutes/status, backendtlspolicies/status, tlsroutes/status, listenersets/status]
  verbs: [update, patch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [services, configmaps]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# To warn of a rollout annotation while --workloads is off.
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [list, watch]
{{- end }}

{{- define "splitway.rules.workloads" }}
- apiGroups: [apps]
  resources: [deployments, statefulsets, replicasets]
  verbs: [list, watch, patch]
- apiGroups: [apps]
  resources: [deployments/status, statefulsets/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch, delete]
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
# To name those that changed with a release.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get]
{{- end }}

{{- define "splitway.rules.webhook" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ include "splitway.webhookName" . }}]
  verbs: [get, patch]
{{- end }}

{{- define "splitway.rules.own" }}
# Each replica has a Lease and each rollout a ConfigMap, and RBAC cannot match the start of a name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, get, list, watch, update, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create, get, list, watch, update, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# Each Gateway has a Service.
- apiGroups: [""]
  resources: [services]
  verbs: [create, get, list, watch, update, patch, delete]
# It owns those Services, together with the release's own Service.
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [{{ .Release.Name | quote }}]
  verbs: [get]
{{- end }}

{{- define "splitway.rules.reader.cluster" }}
- apiGroups: [networking.k8s.io]
  resources: [ingressclasses]
  verbs: [list]
{{- end }}

{{- define "splitway.rules.reader.own" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list]
{{- end }}

{{/* Takes the Secret's name. */}}
{{- define "splitway.rules.certificate" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ . | quote }}]
  verbs: [get]
{{- end }}

{{/* By name in any namespace, since a Role would fail once ingress-nginx's namespace is gone. */}}
{{- define "splitway.rules.nginx" }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames:
    - ingress-nginx-controller
    {{- range .Values.ingressNginxConfigMaps }}
    {{- if contains "/" . }}
    - {{ base . | quote }}
    {{- end }}
    {{- end }}
  verbs: [list]
{{- end }}
