//! The operator's choices of how a Gateway's Service is reached.

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use kube::ResourceExt;
use serde_json::json;

use crate::k8s::options::{GatewayOptions, ServiceNetwork};

/// An annotation, whose value is the [`ServiceNetwork`] that was last written. It tells the fields
/// that Splitway has set from those that somebody else has, and makes a change of flags due.
pub(super) const RECORD: &str = "splitway.io/network";

const LOAD_BALANCER: &str = "LoadBalancer";

/// The value of [`RECORD`], or `None` if the operator has chosen nothing.
pub(super) fn record(network: &ServiceNetwork) -> Option<String> {
    (*network != ServiceNetwork::default()).then(|| json!(network).to_string())
}

pub(super) fn recorded(service: &Service) -> ServiceNetwork {
    let text = service.annotations().get(RECORD);
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// Sets the type and what goes with it. A field that was chosen `before`, and no longer is, is cleared.
pub(super) fn apply(spec: &mut ServiceSpec, options: &GatewayOptions, before: &ServiceNetwork) {
    let GatewayOptions { service_type, network, .. } = options;
    let old_type = spec.type_.replace(service_type.clone());
    let is_balancer = service_type == LOAD_BALANCER;

    // Kubernetes refuses to change the first family, or the class of an existing balancer.
    if old_type.is_none() {
        spec.ip_families = network.ip_families.clone();
    }
    if is_balancer && old_type.as_deref() != Some(LOAD_BALANCER) {
        spec.load_balancer_class = network.load_balancer_class.clone();
    }
    // A policy that is no longer chosen stays, since going back to one family loses an address.
    if network.ip_family_policy.is_some() {
        spec.ip_family_policy = network.ip_family_policy.clone();
    }
    if network.source_ranges.is_some() || before.source_ranges.is_some() {
        spec.load_balancer_source_ranges = network.source_ranges.clone().filter(|_| is_balancer);
    }
    if network.external_traffic_policy.is_some() || before.external_traffic_policy.is_some() {
        let is_external = service_type != "ClusterIP";
        spec.external_traffic_policy =
            network.external_traffic_policy.clone().filter(|_| is_external);
    }
}
