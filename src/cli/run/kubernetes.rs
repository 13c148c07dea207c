//! The flags of `splitway run` that make it an ingress controller.

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use ipnet::IpNet;

use crate::k8s::destinations::Allowed;
use crate::k8s::options::{GatewayOptions, NginxConfigMap, Options, Scope, ServiceNetwork};
use crate::model::{Host, Key};

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Kubernetes")]
pub(super) struct Args {
    /// Serve the Ingresses and Gateways of the pod's own cluster, or else of the kubeconfig's
    #[arg(long)]
    kubernetes: bool,
    /// Watch only these namespaces [default: all]
    #[arg(long, value_name = "NS[,NS]", value_delimiter = ',', value_parser = label, requires = "kubernetes")]
    watch_namespace: Vec<String>,
    /// Where to keep the Lease and the state [default: the pod's or the kubeconfig's namespace]
    #[arg(long, value_name = "NS", value_parser = label, requires = "kubernetes")]
    namespace: Option<String>,
    /// The Lease's name and the state's prefix, which replicas share
    #[arg(long, value_parser = label, default_value = "splitway", requires = "kubernetes")]
    name: String,
    /// Serve only this IngressClass [default: every class whose controller is Splitway]
    #[arg(long, value_name = "NAME", value_parser = dns_name, requires = "kubernetes")]
    ingress_class: Option<String>,
    /// Also serve ingress-nginx's class, and export the metrics that Flagger queries
    #[arg(long, requires = "kubernetes")]
    ingress_nginx: bool,
    /// Where ingress-nginx's ConfigMap is, or `none` [default: beside its IngressClass's Helm release, or ingress-nginx/ingress-nginx-controller]
    #[arg(long, value_name = "[CLASS=]NS/NAME", value_delimiter = ',', requires = "ingress_nginx")]
    ingress_nginx_configmap: Vec<NginxConfigMap>,
    /// The Service with the pages of custom-http-errors, for Ingresses without a default-backend
    #[arg(long, value_name = "NS/NAME", requires = "ingress_nginx")]
    error_backend: Option<Key>,
    /// Let the guards and the backends' TLS of any namespace use these Secrets
    #[arg(long, value_name = "NS/NAME[,NS/NAME]", value_delimiter = ',', requires = "kubernetes")]
    allow_secret: Vec<Key>,
    /// Let namespaces share a host [default: only with --ingress-nginx]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", requires = "kubernetes")]
    share_hosts: Option<bool>,
    /// Follow ExternalName Services
    #[arg(long, requires = "kubernetes")]
    allow_external_names: bool,
    /// Roll out the Deployments and StatefulSets that have splitway.io/rollout, and write to them
    #[arg(long, requires = "kubernetes")]
    workloads: bool,
    /// With --workloads, the port of the admission webhook, on POD_IPS, POD_IP or else every address
    #[arg(long, value_name = "PORT", default_value_t = 9903, requires = "kubernetes")]
    webhook_port: u16,
    /// The certificate for server names that no Ingress has one for
    #[arg(long, value_name = "NS/SECRET", requires = "kubernetes")]
    default_certificate: Option<Key>,
    /// Write this Service's address into the status of Ingresses
    #[arg(long, value_name = "NS/NAME", requires = "kubernetes")]
    publish_service: Option<Key>,
    /// Write these IP addresses or host names into the status of Ingresses
    #[arg(long, value_name = "A[,A]", value_delimiter = ',', value_parser = address, requires = "kubernetes")]
    publish_address: Vec<String>,
    /// Where the leader asks this replica for the evidence of rollouts; port 0 is a free one
    #[arg(long, value_name = "ADDR", default_value = "[::]:0", requires = "kubernetes")]
    peer: SocketAddr,
    /// Also let the guards, webhooks and checks of Ingresses call these CIDRs, NS/SERVICEs and host names
    #[arg(long, value_name = "D[,D]", value_delimiter = ',', requires = "kubernetes")]
    allow_destination: Vec<Allowed>,
    /// Serve Ingresses without these unsupported annotations, even those that may guard a route
    #[arg(long, value_name = "NAME[,NAME]", value_delimiter = ',', value_parser = annotation, requires = "kubernetes")]
    ignore_annotation: Vec<String>,
    /// Serve the GatewayClasses with this controllerName; each installation needs its own [default: splitway.io/gateway-controller]
    #[arg(long, value_name = "DOMAIN/PATH", requires = "kubernetes")]
    gateway_controller: Option<String>,
    /// The labels by which Gateways' Services select Splitway's pods [default: app.kubernetes.io/name=splitway,app.kubernetes.io/instance=NAME]
    #[arg(long, value_name = "K=V[,K=V]", value_delimiter = ',', value_parser = pair, requires = "kubernetes")]
    gateway_selector: Vec<(String, String)>,
    /// The type of Gateways' Services [default: LoadBalancer]
    #[arg(long, value_name = "TYPE", value_parser = ["LoadBalancer", "NodePort", "ClusterIP"], requires = "kubernetes")]
    gateway_service_type: Option<String>,
    /// The IP families of new Gateways' Services, the preferred one first [default: the cluster's]
    #[arg(long, value_name = "FAMILY[,FAMILY]", value_delimiter = ',', value_parser = ["IPv4", "IPv6"], requires = "kubernetes")]
    gateway_ip_families: Option<Vec<String>>,
    /// The ipFamilyPolicy of Gateways' Services [default: the cluster's]
    #[arg(long, value_name = "POLICY", value_parser = ["SingleStack", "PreferDualStack", "RequireDualStack"], requires = "kubernetes")]
    gateway_ip_family_policy: Option<String>,
    /// The loadBalancerClass of new Gateways' Services [default: the cluster's]
    #[arg(long, value_name = "CLASS", requires = "kubernetes")]
    gateway_load_balancer_class: Option<String>,
    /// The clients that Gateways' load balancers admit [default: all]
    #[arg(long, value_name = "CIDR[,CIDR]", value_delimiter = ',', value_parser = range, requires = "kubernetes")]
    gateway_source_ranges: Option<Vec<String>>,
    /// The externalTrafficPolicy of Gateways' Services [default: the cluster's]
    #[arg(long, value_name = "POLICY", value_parser = ["Cluster", "Local"], requires = "kubernetes")]
    gateway_external_traffic_policy: Option<String>,
    /// Have Kubernetes delete Gateways' Services once the ServiceAccount and the Service of this name are both gone
    #[arg(long, value_name = "NAME", value_parser = dns_name, requires = "kubernetes")]
    gateway_owner: Option<String>,
    /// The ports that Gateways' Services may lead to [default: 20000-29999]
    #[arg(long, value_name = "FIRST-LAST", value_parser = ports, requires = "kubernetes")]
    gateway_ports: Option<RangeInclusive<u16>>,
    /// Where to open those ports [default: the IP address of the HTTP listener]
    #[arg(long, value_name = "IP", requires = "kubernetes")]
    gateway_listen: Option<IpAddr>,
}

impl Args {
    pub(super) fn options(mut self) -> Option<Options> {
        self.watch_namespace.sort();
        self.watch_namespace.dedup();
        let default = GatewayOptions::new(&self.name);
        let gateways = GatewayOptions {
            selector: match self.gateway_selector.is_empty() {
                true => default.selector,
                false => self.gateway_selector.into_iter().collect(),
            },
            service_type: self.gateway_service_type.unwrap_or(default.service_type),
            network: ServiceNetwork {
                ip_families: self.gateway_ip_families,
                ip_family_policy: self.gateway_ip_family_policy,
                load_balancer_class: self.gateway_load_balancer_class,
                source_ranges: self.gateway_source_ranges,
                external_traffic_policy: self.gateway_external_traffic_policy,
            },
            ports: self.gateway_ports.unwrap_or(default.ports),
            owner: self.gateway_owner,
        };
        self.kubernetes.then_some(Options {
            scope: Scope {
                class: self.ingress_class,
                ingress_nginx: self.ingress_nginx,
                nginx_config_maps: self.ingress_nginx_configmap,
                error_backend: self.error_backend,
                shared_secrets: self.allow_secret,
                share_hosts: self.share_hosts.unwrap_or(self.ingress_nginx),
                external_names: self.allow_external_names,
                workloads: self.workloads,
                default_certificate: self.default_certificate,
                allowed_destinations: self.allow_destination,
                ignored_annotations: self.ignore_annotation,
                gateway_listen: self.gateway_listen,
                gateway_controller: self.gateway_controller,
            },
            watch_namespaces: self.watch_namespace,
            namespace: self.namespace,
            name: self.name,
            publish_service: self.publish_service,
            publish_addresses: self.publish_address,
            peer: self.peer,
            webhook_port: self.webhook_port,
            gateways,
        })
    }
}

fn label(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let valid = (1..=63).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        && text.trim_matches('-') == text;
    valid.then_some(text).ok_or("use 1 to 63 letters, digits and inner hyphens")
}

fn dns_name(text: &str) -> Result<String, &'static str> {
    match text.trim().parse() {
        Ok(Host::Exact(name)) => Ok(name.to_string()),
        _ => Err("use letters, digits, hyphens and dots"),
    }
}

fn annotation(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    let valid = !text.is_empty() && text.bytes().all(is_name);
    valid.then(|| text.to_owned()).ok_or("write an annotation's name, such as server-snippet")
}

fn address(text: &str) -> Result<String, &'static str> {
    let ip = text.trim().parse::<IpAddr>().map(|ip| ip.to_string());
    ip.or_else(|_| dns_name(text)).map_err(|_| "write an IP address or a host name, without a port")
}

fn range(text: &str) -> Result<String, &'static str> {
    let range = text.trim().parse::<IpNet>().map(|range| range.trunc().to_string());
    range.map_err(|_| "write a range of addresses, such as 192.0.2.0/24 or 2001:db8::/32")
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let is_plain = |text: &str| {
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
    };
    let pair = text.trim().split_once('=');
    let pair = pair.filter(|(name, value)| !name.is_empty() && is_plain(name) && is_plain(value));
    pair.map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("write a label, such as app=splitway")
}

fn ports(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let range = text
        .trim()
        .split_once('-')
        .and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
    let range = range.filter(|range| !range.is_empty() && !range.contains(&0));
    range.ok_or("write a range of ports, such as 20000-29999")
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches};

    use super::*;

    fn parse(flags: &str) -> Result<Option<Options>, clap::Error> {
        let command = Args::augment_args(clap::Command::new("run")).no_binary_name(true);
        let matches = command.try_get_matches_from(flags.split_whitespace())?;
        Args::from_arg_matches(&matches).map(Args::options)
    }

    #[test]
    fn hosts_are_shared_by_default_only_with_ingress_nginx() {
        let shares =
            |flags| parse(&format!("--kubernetes {flags}")).unwrap().unwrap().scope.share_hosts;
        let flags = ["", "--share-hosts", "--ingress-nginx", "--ingress-nginx --share-hosts=false"];
        assert_eq!(flags.map(shares), [false, true, true, false]);
    }

    #[test]
    fn the_gateway_flags_refuse_what_no_service_could_have() {
        for flag in [
            "ports 9-8",
            "ports 0-8",
            "ports 80",
            "selector app",
            "service-type None",
            "ip-families IPv4,6",
            "source-ranges 192.0.2.0/33",
        ] {
            assert!(parse(&format!("--kubernetes --gateway-{flag}")).is_err(), "{flag}");
        }
    }

    #[test]
    fn the_other_flags_need_the_first() {
        assert!(parse("").unwrap().is_none());
        assert!(parse("--name edge").is_err());
    }

    #[test]
    fn a_namespace_is_watched_once_and_is_never_empty() {
        let options = parse("--kubernetes --watch-namespace b,a,b").unwrap().unwrap();
        assert_eq!(options.watch_namespaces, ["a", "b"]);
        assert!(parse("--kubernetes --watch-namespace a,").is_err());
    }
}
