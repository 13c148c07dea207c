//! The parts of the API's specs that are read, in its own shape. The API server fills in the defaults.

mod filters;
mod tls;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

pub(crate) use self::filters::{Cors, Filter, Headers, Mirror, Url};
pub(crate) use self::tls::{GatewayTls, SubjectAltName, TlsPolicy};
use crate::model::{Key, Kind, ObjectRef};

pub(crate) const GROUP: &str = "gateway.networking.k8s.io";

type Text = Box<str>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reference {
    pub(crate) group: Option<Text>,
    pub(crate) kind: Option<Text>,
    pub(crate) namespace: Option<Text>,
    pub(crate) name: Text,
    pub(crate) section_name: Option<Text>,
    pub(crate) port: Option<u16>,
}

impl Reference {
    /// True if the reference is of this group and kind. A field that it leaves out matches.
    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.group.as_deref().is_none_or(|own| own == group)
            && self.kind.as_deref().is_none_or(|own| own == kind)
    }

    pub(crate) fn key(&self, owner: &Key) -> Key {
        let namespace =
            self.namespace.as_deref().map_or_else(|| owner.namespace.clone(), Arc::from);
        Key { namespace, name: (*self.name).into() }
    }

    /// The Gateway or the ListenerSet that one of a route's `parentRefs` names.
    pub(crate) fn parent(&self, route: &Key) -> Option<ObjectRef> {
        let kind =
            [Kind::Gateway, Kind::ListenerSet].into_iter().find(|it| self.is(GROUP, it.name()))?;
        Some(ObjectRef { key: self.key(route), kind })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Class {
    pub(crate) controller_name: Text,
    pub(crate) parameters_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Gateway {
    pub(crate) gateway_class_name: Text,
    pub(crate) listeners: Vec<Listener>,
    pub(crate) addresses: Vec<Address>,
    pub(crate) infrastructure: Infrastructure,
    pub(crate) tls: Box<GatewayTls>,
    pub(crate) allowed_listeners: Option<AllowedListeners>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct AllowedListeners {
    pub(crate) namespaces: Namespaces,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ListenerSet {
    pub(crate) parent_ref: Reference,
    pub(crate) listeners: Vec<Listener>,
}

impl ListenerSet {
    pub(crate) fn gateway(&self, own: &Key) -> Option<Key> {
        self.parent_ref.is(GROUP, "Gateway").then(|| self.parent_ref.key(own))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Address {
    pub(crate) value: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Infrastructure {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) parameters_ref: Option<Reference>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Listener {
    pub(crate) name: Text,
    pub(crate) hostname: Option<Text>,
    pub(crate) port: u16,
    pub(crate) protocol: Text,
    pub(crate) tls: ListenerTls,
    pub(crate) allowed_routes: AllowedRoutes,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ListenerTls {
    pub(crate) mode: Text,
    pub(crate) certificate_refs: Vec<Reference>,
    /// Where older experimental CRDs ask for client certificates.
    pub(crate) frontend_validation: Option<serde::de::IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct AllowedRoutes {
    pub(crate) namespaces: Namespaces,
    pub(crate) kinds: Vec<Reference>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Namespaces {
    pub(crate) from: Option<Text>,
    pub(crate) selector: Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Grant {
    pub(crate) from: Vec<Reference>,
    pub(crate) to: Vec<Reference>,
}

/// The spec of an HTTPRoute, a GRPCRoute or a TLSRoute.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Route {
    pub(crate) parent_refs: Arc<[Reference]>,
    pub(crate) hostnames: Box<[Text]>,
    pub(crate) rules: Box<[Rule]>,
}

impl Route {
    /// Saves memory: most routes have the same parents as the route before them, and share that list.
    pub(crate) fn compact(&mut self, last_parents: &mut Arc<[Reference]>) {
        match self.parent_refs == *last_parents {
            true => self.parent_refs = last_parents.clone(),
            false => *last_parents = self.parent_refs.clone(),
        }
        let backends = self.rules.iter_mut().flat_map(|rule| &mut rule.backend_refs);
        for Backend { to, .. } in backends.filter(|backend| backend.to.is("", "Service")) {
            (to.group, to.kind) = (None, None);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rule {
    pub(crate) matches: Box<[Match]>,
    pub(crate) filters: Box<[Filter]>,
    pub(crate) backend_refs: Box<[Backend]>,
    pub(crate) timeouts: Option<Box<Timeouts>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Timeouts {
    pub(crate) request: Option<Text>,
    pub(crate) backend_request: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Match {
    pub(crate) path: Option<Comparison>,
    pub(crate) method: Option<Box<Method>>,
    pub(crate) headers: Box<[Comparison]>,
    pub(crate) query_params: Box<[Comparison]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Comparison {
    #[serde(rename = "type")]
    pub(crate) how: How,
    pub(crate) name: Text,
    pub(crate) value: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(crate) enum How {
    #[default]
    Exact,
    PathPrefix,
    RegularExpression,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub(crate) enum Method {
    Http(Text),
    Grpc {
        #[serde(default, rename = "type")]
        how: How,
        service: Option<Text>,
        method: Option<Text>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Backend {
    #[serde(flatten)]
    pub(crate) to: Reference,
    pub(crate) weight: Option<u32>,
    pub(crate) filters: Box<[Filter]>,
}
