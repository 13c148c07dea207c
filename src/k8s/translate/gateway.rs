//! The Gateway API, with no I/O: its objects in; Gateway ports, rules and conditions out.
//!
//! `docs/gateway-api.md` says what is served, and how a Gateway gets its address.

mod attach;
mod authorities;
mod certificates;
mod condition;
mod conflicts;
mod cors;
mod draft;
mod filters;
mod listeners;
mod matches;
mod protocol;
pub(crate) mod route;
mod tls_policy;
mod validation;

use std::collections::BTreeMap;

use kube::core::{Selector, SelectorExt};

pub(crate) use self::attach::{Attachment, Parent, attach};
pub(crate) use self::condition::{Condition, ConditionType};
pub(crate) use self::draft::{Draft, Target, draft};
pub(crate) use self::listeners::Listener;
pub(crate) use self::protocol::Protocol;
pub(crate) use self::tls_policy::{ValidatedPolicy, validate_policy};
pub(crate) use self::validation::{ValidatedGateway, validate, validate_class};

use super::ClusterLookup;
use crate::k8s::objects::PolicyTls;
use crate::k8s::objects::gateway::CaBundle;
use crate::k8s::objects::gateway::spec::{GROUP, Grant, Namespaces, Reference};
use crate::model::{Key, ObjectRef, Port};
use crate::tls::Identity;

/// What the translation may ask about the rest of the cluster.
pub(crate) trait GatewayLookup: ClusterLookup {
    /// The Gateway that a route's parent is or belongs to, if that is of one of Splitway's classes.
    fn gateway_of(&self, parent: &ObjectRef) -> Option<(&Key, &ValidatedGateway)>;
    fn labels_of_namespace(&self, namespace: &str) -> Option<&BTreeMap<String, String>>;
    fn grants_in(&self, namespace: &str) -> Vec<&Grant>;
    /// A TLS Secret's certificate and key, or `None` until the Secret has been read.
    fn identity(&self, secret: &Key) -> Option<Result<Identity, String>>;
    /// The commands read no Secret and no CA certificate, and take each to be usable.
    fn assumes_certificates(&self) -> bool;
    /// What is wrong with the Secret as it is now.
    fn fault_of(&self, secret: &Key) -> Option<String>;
    /// A ConfigMap's CA certificates, or `None` until it has been read.
    fn ca_bundle(&self, config_map: &Key) -> Option<&CaBundle>;
    /// What the BackendTLSPolicy of a Service's port asks for, if that has one.
    fn tls_policy(&self, service: &Key, port: &Port) -> Option<PolicyTls>;
}

/// Whether an object of the kind `from` may refer to this object of the core group.
fn is_granted(
    lookup: &dyn GatewayLookup,
    (from, owner): (&str, &Key),
    (to, target): (&str, &Key),
) -> bool {
    let names_owner =
        |it: &Reference| it.is(GROUP, from) && it.namespace.as_deref() == Some(&*owner.namespace);
    let names_target =
        |it: &Reference| it.is("", to) && (it.name.is_empty() || *it.name == *target.name);
    let covers =
        |grant: &&Grant| grant.from.iter().any(names_owner) && grant.to.iter().any(names_target);
    owner.namespace == target.namespace || {
        let grants = lookup.grants_in(&target.namespace);
        grants.iter().any(covers) || grants.is_empty() && lookup.is_partial()
    }
}

/// Whether the namespaces that `owner` allows include that of `guest`.
fn admits(allowed: &Namespaces, owner: &Key, guest: &Key, lookup: &dyn GatewayLookup) -> bool {
    match allowed.from.as_deref().unwrap_or("Same") {
        "All" => true,
        "Same" => owner.namespace == guest.namespace,
        "Selector" => {
            let selector = allowed.selector.clone().map(Selector::try_from);
            let Some(Ok(selector)) = selector else { return false };
            let labels = lookup.labels_of_namespace(&guest.namespace);
            labels.map_or(lookup.is_partial(), |labels| selector.matches(labels))
        }
        _ => false,
    }
}
