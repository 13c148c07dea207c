{{- $preStop := include "splitway.balancerSeconds" (list . .Values.preStopSeconds 60) | int -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "splitway.labels" . | nindent 4 }}
spec:
  {{- if not (.Values.autoscaling).enabled }}
  replicas: {{ .Values.replicas }}
  {{- else }}
  {{- /* A Deployment that loses its `replicas` falls to one pod, so a running one is given its own size. */}}
  {{- with lookup "apps/v1" "Deployment" .Release.Namespace .Release.Name }}
  replicas: {{ .spec.replicas }}
  {{- end }}
  {{- end }}
  {{- with include "splitway.balancerSeconds" (list . .Values.minReadySeconds 30) | int }}
  minReadySeconds: {{ . }}
  {{- end }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "splitway.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "splitway.podLabels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      terminationGracePeriodSeconds: {{ add .Values.terminationGracePeriodSeconds $preStop }}
      # A Service named splitway would otherwise fill the environment with SPLITWAY_ variables.
      enableServiceLinks: false
      securityContext:
        {{- include "splitway.podSecurityContext" . | nindent 8 }}
      topologySpreadConstraints:
        {{- include "splitway.topologySpread" . | nindent 8 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: splitway
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | toYaml | trimAll "\"" }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --kubernetes
            - --name={{ .Release.Name }}
            - --namespace={{ .Release.Namespace }}
            - --ingress-class={{ .Values.ingressClass.name }}
            - --http=[::]:8080
            - --https=[::]:8443
            - --metrics=[::]:9901
            - --admin=127.0.0.1:9900
            - --peer=[::]:9902
            - --gateway-controller={{ .Values.gatewayClass.controllerName }}
            - --gateway-selector=app.kubernetes.io/name=splitway,app.kubernetes.io/instance={{ .Release.Name }}
            - --gateway-service-type={{ .Values.gateways.serviceType }}
            - --gateway-owner={{ .Release.Name }}
            - --gateway-ports={{ .Values.gateways.ports }}
            {{- with .Values.gateways.externalTrafficPolicy }}
            - --gateway-external-traffic-policy={{ . }}
            {{- end }}
            {{- with .Values.service.ipFamilyPolicy }}
            - --gateway-ip-family-policy={{ . }}
            {{- end }}
            {{- with .Values.service.ipFamilies }}
            - --gateway-ip-families={{ join "," . }}
            {{- end }}
            {{- with .Values.service.loadBalancerClass }}
            - {{ print "--gateway-load-balancer-class=" . | quote }}
            {{- end }}
            {{- with .Values.service.loadBalancerSourceRanges }}
            - --gateway-source-ranges={{ join "," . }}
            {{- end }}
            {{- with .Values.publishAddresses }}
            - {{ print "--publish-address=" (join "," .) | quote }}
            {{- else }}
            - --publish-service={{ .Release.Namespace }}/{{ .Release.Name }}
            {{- end }}
            {{- with .Values.workers }}
            - --workers={{ . }}
            {{- end }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespace={{ join "," . }}
            {{- end }}
            {{- if .Values.workloads.enabled }}
            - --workloads
            {{- end }}
            {{- if .Values.ingressNginx }}
            - --ingress-nginx
            {{- with .Values.ingressNginxConfigMaps }}
            - {{ print "--ingress-nginx-configmap=" (join "," .) | quote }}
            {{- end }}
            {{- with .Values.errorBackend }}
            - {{ print "--error-backend=" . | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.allowSecrets }}
            - {{ print "--allow-secret=" (join "," .) | quote }}
            {{- end }}
            {{- if kindIs "bool" .Values.shareHosts }}
            - --share-hosts={{ .Values.shareHosts }}
            {{- end }}
            {{- if .Values.allowExternalNames }}
            - --allow-external-names
            {{- end }}
            {{- with .Values.ignoreAnnotations }}
            - {{ print "--ignore-annotation=" (join "," .) | quote }}
            {{- end }}
            {{- with .Values.allowDestinations }}
            - {{ print "--allow-destination=" (join "," .) | quote }}
            {{- end }}
            {{- if .Values.defaultCertificate }}
            - --default-certificate={{ include "splitway.defaultCertificate" . }}
            {{- end }}
            {{- if .Values.config }}
            - --config=/etc/splitway/splitway.toml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: POD_IPS
              valueFrom:
                fieldRef:
                  fieldPath: status.podIPs
          ports:
            - name: http
              containerPort: 8080
            - name: https
              containerPort: 8443
            - name: metrics
              containerPort: 9901
            - name: peer
              containerPort: 9902
            {{- if .Values.workloads.enabled }}
            - name: webhook
              containerPort: 9903
            {{- end }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
          # Patient, because a restart drops every connection.
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with $preStop }}
          # Not shutdown.delay, during which readiness fails: kube-proxy then drops what still arrives.
          # Not the `sleep` action either, which needs Kubernetes 1.30.
          lifecycle:
            preStop:
              exec:
                command: [/usr/local/bin/splitway, sleep, {{ . | quote }}]
          {{- end }}
          securityContext:
            {{- include "splitway.securityContext" . | nindent 12 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- if or .Values.config .Values.ingressNginx }}
          volumeMounts:
            {{- if .Values.config }}
            # The whole directory: Kubernetes never updates a subPath mount.
            - name: config
              mountPath: /etc/splitway
              readOnly: true
            {{- end }}
            {{- if and .Values.config .Values.configSecret }}
            - name: config-secret
              mountPath: /etc/splitway-secret
              readOnly: true
            {{- end }}
            {{- if .Values.ingressNginx }}
            # Large request bodies of unknown length wait here.
            - name: tmp
              mountPath: /tmp
            {{- end }}
      volumes:
        {{- if .Values.config }}
        - name: config
          configMap:
            name: {{ .Release.Name }}-config
        {{- end }}
        {{- if and .Values.config .Values.configSecret }}
        - name: config-secret
          secret:
            secretName: {{ .Values.configSecret | quote }}
        {{- end }}
        {{- if .Values.ingressNginx }}
        - name: tmp
          emptyDir: {}
        {{- end }}
          {{- end }}
