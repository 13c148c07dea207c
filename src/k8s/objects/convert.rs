//! From the API's types to ours. Nothing here fails: what cannot be used becomes a fault or is left out.

use std::cell::RefCell;
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1 as discovery;
use k8s_openapi::api::networking::v1 as networking;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{
    Class, Ingress, Key, Path, PodRef, Readiness, Service, ServicePort, Slice, Tls, WeightsMap,
};
use crate::k8s::translate::is_guard;
use crate::model::{Host, Match, PathMatch, PathType, Port};
use crate::tls::Identity;

/// Every replica translates every Ingress, so one tenant's must not be able to hold them all up.
const MOST_PATHS: usize = 1000;
const MOST_CERTIFICATES: usize = 100;
const READ_ANNOTATIONS: [&str; 4] = [
    "splitway.io/",
    "nginx.ingress.kubernetes.io/",
    "traefik.ingress.kubernetes.io/",
    "ingress.kubernetes.io/",
];

pub(crate) fn key_of(meta: &ObjectMeta) -> Key {
    thread_local! {
        /// Lists come sorted by namespace, so this lets most keys share theirs.
        static LAST: RefCell<Arc<str>> = RefCell::default();
    }
    let namespace = meta.namespace.as_deref().unwrap_or_default();
    let namespace = LAST.with_borrow_mut(|last| {
        if **last != *namespace {
            *last = namespace.into();
        }
        last.clone()
    });
    Key { namespace, name: meta.name.as_deref().unwrap_or_default().into() }
}

pub(super) fn created(meta: &ObjectMeta) -> i64 {
    meta.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second())
}

fn boxed(text: String) -> Box<str> {
    text.into_boxed_str()
}

impl From<networking::Ingress> for Ingress {
    fn from(networking::Ingress { metadata, spec, status }: networking::Ingress) -> Self {
        let (spec, created) = (spec.unwrap_or_default(), created(&metadata));
        let mut annotations = metadata.annotations.unwrap_or_default();
        // The API's own words on `ingressClassName`: where it is set, the annotation takes precedence.
        let class = annotations.remove("kubernetes.io/ingress.class").or(spec.ingress_class_name);
        let (mut paths, mut faults, mut hosts) = (Vec::new(), Vec::new(), Vec::new());
        let is_guarded = annotations.iter().any(|(name, text)| is_guard(name, text));
        let mut add = |path| match path {
            Ok(path) => paths.push(path),
            Err(fault) => faults.push(fault),
        };
        for rule in spec.rules.into_iter().flatten() {
            let host = rule
                .host
                .filter(|host| !host.is_empty())
                .map_or(Ok(Host::Any), |host| host.parse());
            hosts.extend(host.clone());
            for written in rule.http.into_iter().flat_map(|http| http.paths) {
                let kind =
                    if written.path_type == "Exact" { PathType::Exact } else { PathType::Prefix };
                let text = written.path.filter(|path| !path.is_empty());
                let text = text.as_deref().unwrap_or("/");
                let text = if is_guarded { literal_prefix(text) } else { text };
                let parsed = text.parse().map(|path| PathMatch::new(kind, path));
                add(host
                    .clone()
                    .and_then(|host| path(Match { host, path: parsed? }, &written.backend)));
            }
        }
        hosts.retain(|host| *host != Host::Any);
        hosts.sort();
        hosts.dedup();
        if let Some(backend) = &spec.default_backend {
            for host in hosts.iter().cloned().chain([Host::Any]) {
                add(path(Match { host, path: PathMatch::fallback() }, backend));
            }
        }
        let tls = spec.tls.unwrap_or_default();
        if paths.len() > MOST_PATHS || tls.len() > MOST_CERTIFICATES {
            paths.truncate(MOST_PATHS);
            faults.insert(0, format!("only the first {MOST_PATHS} paths and {MOST_CERTIFICATES} certificates are served: split the Ingress"));
        }
        hosts.truncate(MOST_PATHS);
        faults.truncate(MOST_PATHS);
        let tls = tls.into_iter().take(MOST_CERTIFICATES).filter_map(|tls| {
            let named: Vec<_> =
                tls.hosts.iter().flatten().filter_map(|host| host.parse().ok()).collect();
            let secret = tls.secret_name.filter(|name| !name.is_empty())?;
            Some(Tls {
                hosts: if named.is_empty() { hosts.clone() } else { named },
                secret: boxed(secret),
            })
        });
        let is_read = |(name, _): &(String, String)| {
            READ_ANNOTATIONS.iter().any(|start| name.starts_with(start))
        };
        let balancers =
            status.and_then(|status| status.load_balancer?.ingress).into_iter().flatten();
        Self {
            uid: metadata.uid.unwrap_or_default().into(),
            created,
            class: class.map(|class| class.trim().into()),
            annotations: annotations
                .into_iter()
                .filter(is_read)
                .map(|(name, text)| (boxed(name), boxed(text)))
                .collect(),
            tls: tls.collect(),
            paths: paths.into(),
            faults: faults.into(),
            addresses: balancers
                .filter_map(|balancer| balancer.ip.or(balancer.hostname))
                .map(boxed)
                .collect(),
        }
    }
}

/// A guarded path is closed. If it is a regular expression, so must be all that it could match, or
/// those requests would go to another, open path.
fn literal_prefix(path: &str) -> &str {
    let Some(special) = path.find(['(', '[', '{', '*', '+', '?', '|', '$', '\\']) else {
        return path;
    };
    let (literal, rest) = path.split_at(special);
    if rest.starts_with("(/") {
        literal
    } else {
        &literal[..literal.rfind('/').map_or(0, |slash| slash + 1)]
    }
}

fn path(matched: Match, backend: &networking::IngressBackend) -> Result<Path, String> {
    let service = backend
        .service
        .as_ref()
        .ok_or_else(|| format!("{matched} leads to a resource: only a Service can be a backend"))?;
    let port = service.port.as_ref().and_then(|port| match (&port.name, port.number) {
        (_, Some(number @ 1..)) => u16::try_from(number).ok().map(Port::Number),
        (name, _) => name.as_deref().map(|name| Port::Name(name.into())),
    });
    let port = port.ok_or_else(|| format!("{matched} names no port"))?;
    Ok(Path { matched, service: service.name.as_str().into(), port })
}

impl From<networking::IngressClass> for Class {
    fn from(class: networking::IngressClass) -> Self {
        let annotations = class.metadata.annotations.unwrap_or_default();
        Self {
            controller: boxed(class.spec.and_then(|spec| spec.controller).unwrap_or_default()),
            is_default: annotations
                .get("ingressclass.kubernetes.io/is-default-class")
                .is_some_and(|text| text == "true"),
        }
    }
}

fn is_tcp(protocol: Option<&str>) -> bool {
    protocol.is_none_or(|protocol| protocol == "TCP")
}

impl From<core::Service> for Service {
    fn from(core::Service { spec, status, .. }: core::Service) -> Self {
        let spec = spec.unwrap_or_default();
        let ports = spec
            .ports
            .into_iter()
            .flatten()
            .filter(|port| is_tcp(port.protocol.as_deref()))
            .filter_map(|port| {
                let protocol = port.app_protocol.unwrap_or_default().to_ascii_lowercase();
                Some(ServicePort {
                    name: boxed(port.name.unwrap_or_default()),
                    number: port.port.try_into().ok()?,
                    http2: matches!(&*protocol, "kubernetes.io/h2c" | "h2c" | "http2" | "grpc"),
                    tls: matches!(&*protocol, "kubernetes.io/wss" | "wss" | "https"),
                })
            });
        let balancers =
            status.and_then(|status| status.load_balancer?.ingress).into_iter().flatten();
        let addresses = balancers.filter_map(|balancer| balancer.ip.or(balancer.hostname));
        let is_external = spec.type_.as_deref() == Some("ExternalName");
        let selector = spec.selector.filter(|_| !is_external).into_iter().flatten();
        Self {
            ports: ports.collect(),
            external_name: spec.external_name.filter(|_| is_external).map(Arc::from),
            selector: selector.map(|(name, value)| (boxed(name), boxed(value))).collect(),
            prefers_ipv6: spec
                .ip_families
                .iter()
                .flatten()
                .next()
                .is_some_and(|family| family == "IPv6"),
            addresses: addresses
                .chain(spec.external_ips.into_iter().flatten())
                .map(boxed)
                .collect(),
        }
    }
}

impl From<discovery::EndpointSlice> for Slice {
    fn from(slice: discovery::EndpointSlice) -> Self {
        let ports =
            slice.ports.into_iter().flatten().filter(|port| is_tcp(port.protocol.as_deref()));
        let endpoints = Option::<Vec<_>>::from(slice.endpoints).into_iter().flatten().filter_map(
            |endpoint: discovery::Endpoint| {
                // A condition that is left out is true, except for `terminating`.
                let conditions = endpoint.conditions.unwrap_or_default();
                let ready = conditions.ready.unwrap_or(true);
                let readiness = match (
                    conditions.terminating.unwrap_or(false),
                    conditions.serving.unwrap_or(true),
                ) {
                    (false, _) if ready => Readiness::Ready,
                    (false, _) => Readiness::Unready,
                    (true, true) => Readiness::Leaving,
                    (true, false) => return None,
                };
                // The API gives a meaning to the first address only. A name does not parse, and is left out.
                let address = endpoint.addresses.first()?.parse().ok()?;
                let pod = endpoint.target_ref.filter(|it| it.kind.as_deref() == Some("Pod"));
                let pod = pod.and_then(|pod| {
                    Some(PodRef { name: pod.name?.into(), uid: pod.uid.map(boxed) })
                });
                Some(((address, readiness), pod))
            },
        );
        let (endpoints, pods): (Vec<_>, Vec<_>) = endpoints.unzip();
        let service = slice
            .metadata
            .labels
            .and_then(|mut labels| labels.remove("kubernetes.io/service-name"));
        Self {
            service: boxed(service.unwrap_or_default()),
            ports: ports
                .filter_map(|port| {
                    Some((boxed(port.name.unwrap_or_default()), port.port?.try_into().ok()?))
                })
                .collect(),
            endpoints: endpoints.into(),
            pods: pods.into(),
        }
    }
}

impl From<core::ConfigMap> for WeightsMap {
    fn from(map: core::ConfigMap) -> Self {
        Self {
            created: created(&map.metadata),
            uid: map.metadata.uid.unwrap_or_default().into(),
            splits: map.data.unwrap_or_default(),
        }
    }
}

pub(crate) fn secret(secret: &core::Secret) -> Result<Identity, String> {
    let field = |name| {
        secret
            .data
            .as_ref()
            .and_then(|data| data.get(name))
            .ok_or_else(|| format!("it has no `{name}`"))
    };
    Identity::from_pem(&field("tls.crt")?.0, &field("tls.key")?.0)
        .map_err(|error| error.to_string())
}
