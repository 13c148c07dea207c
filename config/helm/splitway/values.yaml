# No image is published: build and push one as docs/kubernetes.md shows.
image:
  repository: splitway
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# A HorizontalPodAutoscaler in place of `replicas`.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # Of resources.requests.cpu, so request what a busy pod should use.
  targetCPUUtilizationPercentage: 80
  # As in a HorizontalPodAutoscaler. Metrics given here replace the target above.
  metrics: []
  behavior: {}
# Threads that serve requests in each pod. 0: as in `config`, else one per CPU.
workers: 2

# Empty: every namespace. With a list, Splitway gets a Role in each, and may read only
# IngressClasses, GatewayClasses and Namespaces across the cluster.
watchNamespaces: []

ingressClass:
  create: true
  name: splitway
  # Also serve Ingresses that name no class.
  default: false

gatewayClass:
  # true or false. Left null, it is created if the cluster has the Gateway API's CRDs and no other
  # class of that name. `helm template` sees no cluster, so it needs true.
  create: null
  name: splitway
  # Every class with this controller is served, so each installation needs its own.
  controllerName: splitway.io/gateway-controller

# Splitway gives each Gateway a Service in the release's namespace. See docs/gateway-api.md.
gateways:
  serviceType: LoadBalancer
  # Local keeps the client's address. Empty: the cluster's default.
  externalTrafficPolicy: ""
  # The pods' ports that those Services lead to: one for each port of each Gateway.
  ports: 20000-29999

# Also serve ingress-nginx's IngressClass, and export the metrics that Flagger queries.
ingressNginx: false
# Where ingress-nginx's ConfigMaps are, each as [CLASS=]NAMESPACE/NAME, or `none`. Left empty, each is
# found by its IngressClass.
ingressNginxConfigMaps: []
# NAMESPACE/NAME of the Service with the pages of custom-http-errors.
errorBackend: ""
# Secrets that the guards and the backends' TLS of every namespace may use, each as NAMESPACE/NAME.
allowSecrets: []
# Unsupported annotations that an Ingress may be served without, such as configuration-snippet.
ignoreAnnotations: []
# Let namespaces share a host: true or false. Left null, it follows ingressNginx.
shareHosts: null
# Follow ExternalName Services, with which a tenant can reach whatever the proxy can.
allowExternalNames: false
# The TLS Secret for hosts that have none: NAME in the release's namespace, or NAMESPACE/NAME.
defaultCertificate: ""
# What to write in each Ingress's status. Empty: the addresses of the Service.
publishAddresses: []

# Roll out the Deployments and StatefulSets that have the annotation splitway.io/rollout. Splitway may
# then patch workloads, and patch and delete pods, wherever it watches. This also installs its
# admission webhook, which the API server must be able to reach on the pods' port 9903.
workloads:
  enabled: false

# What an annotation's forward auth, webhooks and checks may call, beside the Services of its own
# namespace: CIDRs, NAMESPACE/SERVICE, or host names.
allowDestinations: []
# RBAC subjects that may read every rollout's state, as `splitway rollout status` does. They can then
# read all ConfigMaps of the release's namespace.
#   - {kind: ServiceAccount, name: deployer, namespace: ci}
rolloutReaders: []

# The text of a configuration file. Changes to it are followed without a restart.
config: ""
# A Secret of the release's namespace, whose keys `config` can name as files under
# /etc/splitway-secret, such as the token for a check in [rollout_defaults].
configSecret: ""

service:
  type: LoadBalancer
  annotations: {}
  # Local keeps the client's address. Empty: the cluster's default.
  externalTrafficPolicy: ""
  ports:
    http: 80
    https: 443
  # 0: Kubernetes picks one.
  nodePorts:
    http: 0
    https: 0
  # With externalTrafficPolicy: Local, where the load balancer checks each node.
  healthCheckNodePort: 0
  # These four are as in a Service, and hold for Gateways' Services too. Empty: the cluster's default.
  ipFamilyPolicy: ""
  ipFamilies: []
  loadBalancerClass: ""
  loadBalancerSourceRanges: []

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

# The alerts of monitoring/alerts.yaml. They cover every installation, so enable them in only one.
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap with monitoring/dashboard.json, labelled for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

resources:
  requests:
    cpu: 100m
    memory: 128Mi

# Keep it above shutdown.delay plus shutdown.deadline, which are 5 s and 25 s unless `config` says otherwise.
# The chart adds preStopSeconds to it.
terminationGracePeriodSeconds: 40
# How long a deleted pod goes on serving before it is told to stop, for a load balancer to notice.
# Left null: 60 with an externalTrafficPolicy of Local, else 0.
preStopSeconds: null
# How long a new pod is ready before an old one is deleted, for the same reason.
# Left null: 30 with an externalTrafficPolicy of Local, else 0.
minReadySeconds: null

# Each key replaces the chart's own, which meet the restricted Pod Security Standard, and "" removes
# one. Where OpenShift's API is present, runAsUser and runAsGroup are left for it to assign.
podSecurityContext: {}
securityContext: {}

# Left null, pods spread over nodes and zones where possible. A constraint with no labelSelector
# gets that of the release's pods.
topologySpreadConstraints: null

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
extraArgs: []
