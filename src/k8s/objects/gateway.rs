//! The Gateway API's objects, as the watches give them.

pub(crate) mod spec;

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

use self::spec::{Class, Gateway, Grant, ListenerSet, Route, TlsPolicy};
use super::Annotations;
use crate::model::{Key, ObjectRef};

pub(crate) const CONTROLLER: &str = "splitway.io/gateway-controller";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Object<S> {
    pub(crate) uid: Arc<str>,
    /// The creation time, in Unix seconds.
    pub(crate) created: i64,
    pub(crate) generation: i64,
    /// Only the annotations under `splitway.io/`.
    pub(crate) annotations: Annotations,
    pub(crate) spec: S,
    /// What [`digest_of`] gives for its status.
    pub(crate) reported: u64,
}

impl<S> Object<S> {
    pub(crate) fn version(&self) -> (&Arc<str>, i64) {
        (&self.uid, self.generation)
    }
}

/// One object as it is now. `None`: it is gone.
#[derive(Debug)]
pub(crate) enum GatewayChange {
    Class(Key, Option<Object<Class>>),
    Gateway(Key, Option<Object<Gateway>>),
    ListenerSet(Key, Option<Object<ListenerSet>>),
    Route(ObjectRef, Option<Object<Route>>),
    Grant(Key, Option<Grant>),
    TlsPolicy(Key, Option<Object<TlsPolicy>>),
    /// A ConfigMap of CA certificates. It is ignored unless a policy or a Gateway names it.
    CaBundle(Key, Option<CaBundle>),
    /// A namespace's labels.
    Namespace(Key, Option<BTreeMap<String, String>>),
    /// A Gateway's Service, under the Service's own key.
    Service(Key, Option<GatewayService>),
}

/// A ConfigMap's `ca.crt`, or why it has none.
pub(crate) type CaBundle = Result<Arc<[u8]>, String>;

pub(crate) fn ca_bundle(map: &ConfigMap) -> CaBundle {
    const KEY: &str = "ca.crt";
    let text = map.data.as_ref().and_then(|data| data.get(KEY)).map(String::as_bytes);
    let binary = || Some(&*map.binary_data.as_ref()?.get(KEY)?.0);
    text.or_else(binary).map(Arc::from).ok_or_else(|| format!("it has no `{KEY}`"))
}

/// The Service that gives a Gateway its address.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GatewayService {
    pub(crate) gateway: Key,
    /// From the port that clients dial to the one that the replicas bind.
    pub(crate) ports: BTreeMap<u16, u16>,
    pub(crate) addresses: Vec<String>,
    /// A digest of what the leader wrote, by which it sees whether the Service needs an update.
    pub(crate) digest: u64,
}

/// A digest of the part of a status that Splitway writes, without its times. Pass `controller` only
/// for a route or a policy, since several controllers write to those.
pub(crate) fn digest_of(controller: Option<&str>, status: &Value) -> u64 {
    if let Some(controller) = controller {
        let parents = ["parents", "ancestors"].map(|list| status[list].as_array());
        let parents = parents.into_iter().flatten().flatten();
        let ours = parents.filter(|parent| parent["controllerName"] == controller);
        ours.map(digest).fold(0, u64::wrapping_add)
    } else {
        let fields =
            ["addresses", "attachedListenerSets", "conditions", "listeners", "supportedFeatures"];
        digest_fields(fields.into_iter().map(|name| (name, &status[name])))
    }
}

/// Items' digests are summed, since their order in a status has no meaning.
fn digest(value: &Value) -> u64 {
    match value {
        Value::Object(fields) => digest_fields(fields.iter().map(|(name, it)| (&**name, it))),
        Value::Array(items) => items.iter().map(digest).fold(0, u64::wrapping_add),
        Value::String(text) => hash(text),
        other => hash(other.to_string()),
    }
}

/// An empty field counts as absent, as the API's clients leave it out.
fn digest_fields<'a>(fields: impl Iterator<Item = (&'a str, &'a Value)>) -> u64 {
    let is_empty = |it: &Value| it.is_null() || it.as_array().is_some_and(Vec::is_empty);
    let counted = fields.filter(|(name, value)| *name != "lastTransitionTime" && !is_empty(value));
    hash(counted.map(|(name, value)| hash((name, digest(value)))).fold(0, u64::wrapping_add))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = Xxh3::new();
    value.hash(&mut hasher);
    hasher.finish()
}
