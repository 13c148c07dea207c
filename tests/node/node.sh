# shellcheck shell=bash disable=SC2154 # tests/cluster sets the variables.
#
# The node of `tests/cluster --node`: a real scheduler, kubelet, kube-proxy, containerd and runc.
#
#   10.244.0.1     the node and the API server; the command runs here, and reaches all the rest
#   10.244.1.0/24  pods
#   10.96.0.0/16   Services
#   10.245.0.0/16  Services of type LoadBalancer, which get their addresses from tests/node/balancer
#
# With IPv6 these are fd00:244::1, fd00:244:1::/64, fd00:96::/112 and fd00:245::/112.
#
# There is no DNS and no registry. tests/node/image adds an image, and hashicorp/http-echo:1.0 is
# there already, as tests/node/echo.go. The command gets SPLITWAY_NODE, the name of the Node.
#
# All that the node makes is in the cluster's namespaces and directory, except for its cgroups.

readonly NODE_PROGRAMS=(
  containerd containerd-shim-runc-v2 containernetworking-plugins ctr go kubernetes-server nft runc
)
# A kubelet gives the whole machine these values, unless it finds them set.
readonly KUBELET_SYSCTLS=(
  kernel/keys/root_maxbytes=25000000 kernel/keys/root_maxkeys=1000000 kernel/panic=10
  kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0
)

cgroup_name() {
  echo "splitway-${dir##*.}"
}

# One with cgroup v2, and one for each controller with v1.
cgroup_hierarchies() {
  findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET | grep '^/sys/fs/cgroup'
}

# Runs outside the namespaces, where programs can still be downloaded.
prepare_node() {
  local hierarchy file
  "$TESTS/tools" "${NODE_PROGRAMS[@]}" >/dev/null
  CGO_ENABLED=0 go build -o "$dir/echo/http-echo" "$TESTS/node/echo.go"
  for hierarchy in $(cgroup_hierarchies); do
    mkdir -p "$hierarchy/$(cgroup_name)"
    # With v1, a new cpuset is empty, and takes no process.
    for file in cpuset.cpus cpuset.mems; do
      [[ ! -e $hierarchy/$file ]] || cat "$hierarchy/$file" >"$hierarchy/$(cgroup_name)/$file"
    done
  done
}

# Runs once the node's processes have been killed. A cgroup is busy until they have ended.
remove_cgroups() {
  local hierarchy cgroup deadline=$((SECONDS + 30)) cgroups=()
  for hierarchy in $(cgroup_hierarchies); do cgroups+=("$hierarchy/$(cgroup_name)"); done
  # runc freezes a container while it changes it, and with v1 a frozen process cannot end.
  find "${cgroups[@]}" -name freezer.state -exec sh -c 'echo THAWED >"$1"' sh {} \; 2>/dev/null || true
  wait
  for cgroup in "${cgroups[@]}"; do
    while [[ -d $cgroup ]] && ! find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null; do
      if ((SECONDS > deadline)); then
        echo "tests/cluster: cannot remove $cgroup" >&2
        break
      fi
      sleep 0.1
    done
  done
}

# Gives the node a network, and keeps what it writes away from the machine.
isolate_node() {
  local path setting file
  echo "$SPLITWAY_NODE" >/proc/sys/kernel/hostname
  # A bridge with no ports. Packets for a Service need a route before kube-proxy's rules see them.
  ip link add uplink up type bridge
  ip address add "$ADDRESS/32" dev uplink
  ip route add default dev uplink src "$ADDRESS"
  echo 1 >/proc/sys/net/ipv4/ip_forward
  if [[ $PODS == *:* ]]; then
    # Looking for duplicates would leave each new link unusable for a second or two.
    echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
    ip address add "$ADDRESS6/128" dev uplink nodad
    ip -6 route add default dev uplink src "$ADDRESS6"
    echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
  fi

  for path in /run /var/lib /var/log; do mount --no-mtab -t tmpfs -o mode=755 none $path; done
  # Of the sysctls that the node sets, only those under net belong to a namespace.
  for path in /proc/sys/{fs,kernel,vm} /sys/module; do mount --bind -o ro "$path" "$path"; done
  for setting in "${KUBELET_SYSCTLS[@]}"; do
    file=$(mktemp)
    echo "${setting#*=}" >"$file"
    [[ ! -e /proc/sys/${setting%=*} ]] || mount --bind "$file" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
}

start_runtime() {
  local subnet ranges=() routes=()
  for subnet in ${PODS//,/ }; do
    ranges+=("[{\"subnet\": \"$subnet\"}]")
    if [[ $subnet == *:* ]]; then routes+=('{"dst": "::/0"}'); else routes+=('{"dst": "0.0.0.0/0"}'); fi
  done
  mkdir "$dir/cni"
  cat >"$dir/cni/pods.conflist" <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "ranges": [$(IFS=, && echo "${ranges[*]}")],
    "routes": [$(IFS=, && echo "${routes[*]}")]}}]}
JSON
  cat >"$dir/containerd.toml" <<TOML
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "$dir/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:1"
restrict_oom_score_adj = true
disable_apparmor = true # Its profile would stay loaded in the kernel.
disable_hugetlb_controller = true
cni = { bin_dir = "$(dirname "$(command -v ptp)")", conf_dir = "$dir/cni" }
TOML
  start containerd --config "$dir/containerd.toml"
  await containerd ctr version
  "$TESTS/node/image" pause:1 "$dir/echo" <<<$'FROM scratch\nENTRYPOINT ["/http-echo", "-pause"]'
  "$TESTS/node/image" hashicorp/http-echo:1.0 "$dir/echo" \
    <<<$'FROM scratch\nUSER 65532\nENTRYPOINT ["/http-echo"]'
}

start_node() {
  start kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
  start_runtime
  cat >"$dir/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupRoot: /$(cgroup_name)
# Nothing listens there, so a lookup fails at once.
clusterDNS: [$ADDRESS]
# How often mounted ConfigMaps are brought up to date. The default is a minute.
syncFrequency: 3s
# The rest lets it run on any machine, however full, and with no certificates.
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failCgroupV1: false
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: $dir/plugins
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
YAML
  start kubelet --config="$dir/kubelet.yaml" --kubeconfig="$KUBECONFIG" --node-ip="$NODE_IPS"
  await kubelet api_has "/api/v1/nodes/$SPLITWAY_NODE"
  # The zeros leave the machine's connection tracking as it is.
  start kube-proxy --kubeconfig="$KUBECONFIG" --proxy-mode=nftables --cluster-cidr="$PODS" \
    --oom-score-adj=0 --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 \
    --conntrack-tcp-timeout-close-wait=0
  PATH=$TESTS/node:$PATH start balancer
  await kubelet kubectl wait --for=condition=Ready "node/$SPLITWAY_NODE"
  # The node controller, which does not run, would do this.
  kubectl taint node "$SPLITWAY_NODE" node.kubernetes.io/not-ready- >/dev/null
  local api=10.96.0.1
  [[ $API_IP != *:* ]] || api='[fd00:96::1]'
  await kube-proxy curl --fail --max-time 1 --cacert "$dir/ca.crt" "https://$api/livez"
}
