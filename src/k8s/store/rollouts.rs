//! The stored state of rollouts: one ConfigMap for each, in Splitway's own namespace.
//!
//! It is named `NAME-rollout-HASH`, where the hash is the 64-bit XXH3 of the rollout's name. Its key
//! `state.json` holds what [`State::encode`] gives.
//!
//! An Event in the rollout's own namespace has a copy, for the commands of those who may read no other.

use k8s_openapi::api::core::v1::{ConfigMap, Event};
use kube::ResourceExt;
use xxhash_rust::xxh3::xxh3_64;

use super::{DATA_KEY, text_of};
use crate::k8s::objects::{ORDER_ANNOTATION, StoredRollout, key_of};
use crate::model::{Kind, Name, ObjectRef};
use crate::rollout::State;

/// The label of these ConfigMaps. Its value is the installation's name.
pub(crate) const LABEL: &str = "splitway.io/rollout-state";
pub(crate) const NAME_ANNOTATION: &str = "splitway.io/rollout-name";
/// The label of such an Event, and its annotation that holds the state.
pub(crate) const COPY: &str = "splitway.io/rollout-copy";

impl StoredRollout {
    pub(crate) fn read(map: &ConfigMap) -> Option<Self> {
        let (rollout, state) = decode(map)?;
        let order = map.annotations().get(ORDER_ANNOTATION);
        Some(Self {
            object: rollout.parse().ok(),
            rollout,
            uid: map.uid().unwrap_or_default().into(),
            state,
            digest: digest(text_of(map).unwrap_or_default()),
            order: order.and_then(|text| serde_json::from_str(text).ok()),
        })
    }
}

pub(crate) fn selector(installation: &str) -> String {
    format!("{LABEL}={installation}")
}

pub(crate) fn object_name(installation: &str, rollout: &str) -> String {
    format!("{installation}-rollout-{:016x}", xxh3_64(rollout.as_bytes()))
}

pub(crate) fn copy_name(rollout: &str) -> String {
    object_name("splitway", rollout)
}

/// `None` if the Event holds no copy.
pub(crate) fn decode_copy(event: &Event) -> Option<(Name, Result<State, String>)> {
    let about = &event.involved_object;
    let key = key_of(&event.metadata).sibling(about.name.as_deref()?);
    let rollout = ObjectRef { key, kind: Kind::named(about.kind.as_deref()?)? }.name();
    let state = State::decode(&rollout, event.annotations().get(COPY)?.as_bytes());
    Some((rollout, state))
}

pub(crate) fn digest(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

/// `None` if the ConfigMap's name does not fit the rollout in it, as with a user's copy.
pub(crate) fn decode(map: &ConfigMap) -> Option<(Name, Result<State, String>)> {
    let (key, rollout) = (key_of(&map.metadata), map.annotations().get(NAME_ANNOTATION)?);
    if *key.name != object_name(map.labels().get(LABEL)?, rollout) {
        return None;
    }
    let state = text_of(map)
        .ok_or_else(|| format!("the state is unreadable: it has no {DATA_KEY}"))
        .and_then(|text| State::decode(rollout, text.as_bytes()))
        .map_err(|why| format!("the ConfigMap {key}: {why}"));
    Some((Name::of_object(rollout), state))
}
