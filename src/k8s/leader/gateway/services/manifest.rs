//! The parts of a Gateway's Service that Splitway decides. All others are left as they are.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::network;
use crate::k8s::api::watch::service::{GATEWAY, OWNER, WRITTEN, Written};
use crate::k8s::objects::gateway::spec::Infrastructure;
use crate::k8s::options::Options;
use crate::model::Key;

const GATEWAY_NAME: &str = "gateway.networking.k8s.io/gateway-name";
/// The most characters in a Service's name, and in a label's value.
const LONGEST: usize = 63;
const HASH_DIGITS: usize = 10;

/// Sets everything but the ports.
pub(super) fn describe(
    service: &mut Service,
    options: &Options,
    gateway: &Key,
    infrastructure: &Infrastructure,
) {
    let copy = |from: &BTreeMap<String, String>, own: &[(&str, &str)]| -> BTreeMap<_, _> {
        // A tenant must not disguise the Service as another of Splitway's objects.
        let copied = from.clone().into_iter().filter(|(name, _)| !name.starts_with("splitway.io/"));
        copied.chain(own.iter().map(|&(name, text)| (name.to_owned(), text.to_owned()))).collect()
    };
    let own = [
        (OWNER, &*options.name),
        (GATEWAY_NAME, shorten(&gateway.name, LONGEST)),
        ("app.kubernetes.io/managed-by", "splitway"),
    ];
    let labels = copy(&infrastructure.labels, &own);
    let mut annotations = copy(&infrastructure.annotations, &[(GATEWAY, &gateway.to_string())]);
    let record = network::record(&options.gateways.network);
    annotations.extend(record.map(|record| (network::RECORD.to_owned(), record)));
    let names = |map: &BTreeMap<String, String>| map.keys().cloned().collect();
    let written = Written { labels: names(&labels), annotations: names(&annotations) };
    annotations.insert(WRITTEN.to_owned(), json!(written).to_string());

    let (before, network_before) = (Written::of(service), network::recorded(service));
    service.labels_mut().retain(|name, _| !before.labels.contains(name));
    service.labels_mut().extend(labels);
    service.annotations_mut().retain(|name, _| !before.annotations.contains(name));
    service.annotations_mut().extend(annotations);
    service.metadata.name.get_or_insert_with(|| name(&options.name, gateway));
    let spec = service.spec.get_or_insert_default();
    spec.selector = Some(options.gateways.selector.clone());
    network::apply(spec, &options.gateways, &network_before);
}

/// Sets the Service's ports. One that it has already keeps its node port.
pub(super) fn set_ports(service: &mut Service, targets: &BTreeMap<u16, u16>) {
    let ports = service.spec.get_or_insert_default().ports.get_or_insert_default();
    let port = |(&port, &target): (&u16, &u16)| ServicePort {
        name: Some(format!("port-{port}")),
        port: port.into(),
        protocol: Some("TCP".to_owned()),
        target_port: Some(IntOrString::Int(target.into())),
        ..ports.iter().find(|it| it.port == i32::from(port)).cloned().unwrap_or_default()
    };
    *ports = targets.iter().map(port).collect();
}

fn name(installation: &str, gateway: &Key) -> String {
    let hash = format!("{:016x}", xxh3_64(format!("{installation}/{gateway}").as_bytes()));
    let readable = format!("{installation}-gateway-{}", gateway.name.replace('.', "-"));
    // A Service's name begins with a letter.
    let readable = readable.trim_start_matches(|letter: char| !letter.is_ascii_alphabetic());
    format!("{}-{}", shorten(readable, LONGEST - HASH_DIGITS - 1), &hash[..HASH_DIGITS])
}

fn shorten(name: &str, most: usize) -> &str {
    name[..name.floor_char_boundary(most)].trim_end_matches(['.', '-'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_dns_label_and_tells_namespaces_apart() {
        let gateway =
            |namespace: &str| Key { namespace: namespace.into(), name: "a.".repeat(99).into() };
        let own = name("1st", &gateway("shop"));
        assert!(own.len() <= LONGEST && own.starts_with("st-gateway-a-a") && !own.contains('.'));
        assert_ne!(own, name("1st", &gateway("blog")));
    }
}
