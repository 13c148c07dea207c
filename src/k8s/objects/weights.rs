//! A weights ConfigMap, and the keys by which it names routes and experiments.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Key, Kind, ObjectRef};

/// The label that makes a ConfigMap one of weights, with the value `true`.
pub(crate) const WEIGHTS_LABEL: &str = "splitway.io/weights";
/// With an experiment's name after it, the annotation that has the time of the order to start it again.
pub(crate) const RESET_ANNOTATION: &str = "splitway.io/reset.";
const EXPERIMENT: &str = "experiment.";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WeightsMap {
    pub(crate) uid: Arc<str>,
    pub(crate) created: i64,
    /// The text of each split, by its route's [`weights_key`], and of each experiment, by its
    /// [`experiment_key`].
    pub(crate) splits: BTreeMap<String, String>,
    /// By the experiment's name, the Unix microseconds of its [`RESET_ANNOTATION`].
    pub(crate) resets: BTreeMap<String, i64>,
}

/// An experiment's namespace, and its key in a weights ConfigMap.
pub(crate) fn experiment_key(namespace: &Arc<str>, label: &str) -> Key {
    Key { namespace: namespace.clone(), name: format!("{EXPERIMENT}{label}").into() }
}

/// The name of the experiment that a key declares, unless an Ingress has the key's name.
pub(crate) fn experiment_of_key(key: &str) -> Option<&str> {
    key.strip_prefix(EXPERIMENT)
}

/// A route's namespace, and its key in a weights ConfigMap: `NAME`, or as in `httproute.NAME`.
pub(crate) fn weights_key(ObjectRef { key, kind }: &ObjectRef) -> Key {
    match kind {
        Kind::Ingress => key.clone(),
        _ => key.sibling(&format!("{}.{}", kind.lowercase(), key.name)),
    }
}

/// The routes that a key can name, the likelier first. An Ingress's own name may have a dot.
pub(crate) fn routes_of_weights_key(key: &Key) -> Vec<ObjectRef> {
    let with_kind = key.name.split_once('.').and_then(|(kind, name)| {
        let kind =
            Kind::named(kind).filter(|it| it.is_gateway_route() && it.lowercase() == kind)?;
        Some(ObjectRef { key: key.sibling(name), kind })
    });
    with_kind.into_iter().chain([ObjectRef::new(Kind::Ingress, key)]).collect()
}
