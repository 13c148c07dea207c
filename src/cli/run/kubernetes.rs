//! The flags of `splitway run` that make it an ingress controller.

use std::net::{IpAddr, SocketAddr};

use crate::k8s::{Allowed, Key, Options, Scope};
use crate::model::Host;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Kubernetes")]
pub(super) struct Args {
    /// Serve the Ingresses of the pod's own cluster, or else of the kubeconfig's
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
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:0", requires = "kubernetes")]
    peer: SocketAddr,
    /// Also let the guards, webhooks and checks of Ingresses call these CIDRs, NS/SERVICEs and host names
    #[arg(long, value_name = "D[,D]", value_delimiter = ',', requires = "kubernetes")]
    allow_destination: Vec<Allowed>,
    /// Serve Ingresses without these unsupported annotations, even those that may guard a route
    #[arg(long, value_name = "NAME[,NAME]", value_delimiter = ',', value_parser = annotation, requires = "kubernetes")]
    ignore_annotation: Vec<String>,
}

impl Args {
    pub(super) fn options(mut self) -> Option<Options> {
        self.watch_namespace.sort();
        self.watch_namespace.dedup();
        self.kubernetes.then_some(Options {
            scope: Scope {
                class: self.ingress_class,
                ingress_nginx: self.ingress_nginx,
                share_hosts: self.share_hosts.unwrap_or(self.ingress_nginx),
                external_names: self.allow_external_names,
                workloads: self.workloads,
                default_certificate: self.default_certificate,
                allowed_destinations: self.allow_destination,
                ignored_annotations: self.ignore_annotation,
            },
            watch_namespaces: self.watch_namespace,
            namespace: self.namespace,
            name: self.name,
            publish_service: self.publish_service,
            publish_addresses: self.publish_address,
            peer: self.peer,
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
