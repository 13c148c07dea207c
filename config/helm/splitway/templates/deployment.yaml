apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "splitway.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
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
        {{- include "splitway.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      # A Service named splitway would otherwise fill the environment with SPLITWAY_ variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "splitway.selector" $ | nindent 14 }}
        {{- end }}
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
            - --http=0.0.0.0:8080
            - --https=0.0.0.0:8443
            - --metrics=0.0.0.0:9901
            - --admin=127.0.0.1:9900
            - --peer=0.0.0.0:9902
            - --gateway-controller={{ .Values.gatewayClass.controllerName }}
            - --gateway-selector=app.kubernetes.io/name=splitway,app.kubernetes.io/instance={{ .Release.Name }}
            - --gateway-service-type={{ .Values.gateways.serviceType }}
            - --gateway-owner={{ .Release.Name }}
            - --gateway-ports={{ .Values.gateways.ports }}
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- if .Values.config }}
          # The whole directory: Kubernetes never updates a subPath mount.
          volumeMounts:
            - name: config
              mountPath: /etc/splitway
              readOnly: true
            {{- if .Values.configSecret }}
            - name: config-secret
              mountPath: /etc/splitway-secret
              readOnly: true
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ .Release.Name }}-config
        {{- with .Values.configSecret }}
        - name: config-secret
          secret:
            secretName: {{ . | quote }}
        {{- end }}
          {{- end }}
