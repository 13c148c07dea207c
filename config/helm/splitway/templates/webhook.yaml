{{- if .Values.workloads.enabled }}
{{- $annotated := "has(oldObject.metadata.annotations) && oldObject.metadata.annotations.exists(name, name.startsWith('splitway.io/'))" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "splitway.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "splitway.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
---
# The replicas write each caBundle themselves.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "splitway.webhookName" . }}
  labels:
    {{- include "splitway.labels" . | nindent 4 }}
webhooks:
  # Gates the pods of a revision that is not promoted.
  - name: pods.splitway.io
    {{- include "splitway.webhook.watched" . | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: pod-template-hash, operator: Exists}
        - {key: app.kubernetes.io/name, operator: NotIn, values: [splitway]}
  # Keeps the old pods, when the template changes.
  - name: deployments.splitway.io
    {{- include "splitway.webhook.watched" . | nindent 4 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments], scope: Namespaced}
    matchConditions:
      - name: has-a-rollout
        expression: {{ printf "%s || %s" $annotated (replace "oldObject" "object" $annotated) | quote }}
      - name: changes-the-spec
        expression: object.spec != oldObject.spec
  # Keeps a rollback's failure from being read as the next template's.
  - name: status.splitway.io
    {{- include "splitway.webhook.watched" . | nindent 4 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments/status], scope: Namespaced}
    matchConditions:
      - name: has-a-rollout
        expression: {{ $annotated | quote }}
      - name: has-failed
        expression: has(object.status.conditions) && object.status.conditions.exists(it, has(it.reason) && it.reason == 'ProgressDeadlineExceeded')
  # Keeps an autoscaler from scaling down for the traffic that a canary has.
  - name: scale.splitway.io
    {{- include "splitway.webhook.watched" . | nindent 4 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments/scale], scope: Namespaced}
    matchConditions:
      - name: by-an-autoscaler
        expression: request.userInfo.username in ['system:serviceaccount:kube-system:horizontal-pod-autoscaler', 'system:kube-controller-manager']
  # Keeps the good revision through a time with no replicas.
  - name: replicasets.splitway.io
    {{- include "splitway.webhook.watched" . | nindent 4 }}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [DELETE], resources: [replicasets], scope: Namespaced}
    matchConditions:
      - name: has-a-rollout
        expression: {{ $annotated | quote }}
  # The replicas' dry runs, which show whether the API server reaches them.
  - name: probe.splitway.io
    {{- include "splitway.webhook" . | nindent 4 }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps], scope: Namespaced}
    objectSelector:
      matchLabels:
        splitway.io/probe: {{ .Release.Name | quote }}
{{- end }}
