# Generated from config/helm/splitway by config/kubernetes/generate. Do not edit.
# Replace `image:` with one that you have pushed: docs/kubernetes.md shows how.
apiVersion: v1
kind: Namespace
metadata:
  name: splitway
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Source: splitway/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "splitway"
  namespace: "splitway"
  labels:
    app.kubernetes.io/name: splitway
    app.kubernetes.io/instance: "splitway"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: splitway
      app.kubernetes.io/instance: "splitway"
---
# Source: splitway/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "splitway"
  namespace: "splitway"
  labels:
    app.kubernetes.io/name: splitway
    app.kubernetes.io/instance: "splitway"
    app.kubernetes.io/version: "0.1.0"
---
# Source: splitway/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "splitway:splitway"
  labels:
    app.kubernetes.io/name: splitway
    app.kubernetes.io/instance: "splitway"
    app.kubernetes.io/version: "0.1.0"
rules:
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
---
# Source: splitway/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "splitway:splitway"
  labels:
    app.kubernetes.io/name: splitway
    app.kubernetes.io/instance: "splitway"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "splitway:splitway"
subjects:
  - kind: ServiceAccount
    name: "splitway"
    namespace: "splitway"
---
# Source: splitway/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "splitway"
  namespace: "splitway"
  labels:
    app.kubernetes.io/name: splitway
    app.kubernetes.io/instance: "splitway"
    app.kubernetes.io/version: "0.1.0"
rules:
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
    resourceNames: ["splitway"]
    verbs: [get]
---
# Source: splitway/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "splitway"
  namespace: "splitway"
  labels:
    app.kubernetes.io/name: splitway
    app.kubernetes.io/instance: "splitway"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "splitway"
subjects:
  - kind: ServiceAccount
    name: "splitway"
    namespace: "splitway"
---
# Source: splitway/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: "splitway"
  namespace: "splitway"
  labels:
    app.kubernetes.io/name: splitway
    app.kubernetes.io/instance: "splitway"
    app.kubernetes.io/version: "0.1.0"
spec:
  type: LoadBalancer
  selector:
    app.kubernetes.io/name: splitway
    app.kubernetes.io/instance: "splitway"
  ports:
    - name: http
      port: 80
      targetPort: http
    - name: https
      port: 443
      targetPort: https
---
# Source: splitway/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "splitway"
  namespace: "splitway"
  labels:
    app.kubernetes.io/name: splitway
    app.kubernetes.io/instance: "splitway"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: splitway
      app.kubernetes.io/instance: "splitway"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: splitway
        app.kubernetes.io/instance: "splitway"
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: "splitway"
      terminationGracePeriodSeconds: 40
      # A Service named splitway would otherwise fill the environment with SPLITWAY_ variables.
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/instance: splitway
              app.kubernetes.io/name: splitway
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
        - labelSelector:
            matchLabels:
              app.kubernetes.io/instance: splitway
              app.kubernetes.io/name: splitway
          matchLabelKeys:
          - pod-template-hash
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: splitway
          image: splitway:0.1.0
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --kubernetes
            - --name=splitway
            - --namespace=splitway
            - --ingress-class=splitway
            - --http=[::]:8080
            - --https=[::]:8443
            - --metrics=[::]:9901
            - --admin=127.0.0.1:9900
            - --peer=[::]:9902
            - --gateway-controller=splitway.io/gateway-controller
            - --gateway-selector=app.kubernetes.io/name=splitway,app.kubernetes.io/instance=splitway
            - --gateway-service-type=LoadBalancer
            - --gateway-owner=splitway
            - --gateway-ports=20000-29999
            - --publish-service=splitway/splitway
            - --workers=2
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
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
---
# Source: splitway/templates/ingressclass.yaml
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: "splitway"
  labels:
    app.kubernetes.io/name: splitway
    app.kubernetes.io/instance: "splitway"
    app.kubernetes.io/version: "0.1.0"
spec:
  controller: splitway.io/ingress-controller
