//! The history of rollouts: one ConfigMap for each, in Splitway's own namespace.
//!
//! It is named `NAME-history-HASH`, as the state's is, and its key `history.json` holds a `rollout::History`.
//! No replica watches these.

use k8s_openapi::api::core::v1::ConfigMap;
use xxhash_rust::xxh3::xxh3_64;

/// The label of these ConfigMaps. Its value is the installation's name.
pub(crate) const LABEL: &str = "splitway.io/rollout-history";
pub(crate) const NAME_ANNOTATION: &str = "splitway.io/history-of";
pub(crate) const DATA_KEY: &str = "history.json";

pub(crate) fn object_name(installation: &str, rollout: &str) -> String {
    format!("{installation}-history-{:016x}", xxh3_64(rollout.as_bytes()))
}

pub(crate) fn text_of(map: &ConfigMap) -> Option<&[u8]> {
    map.data.as_ref()?.get(DATA_KEY).map(String::as_bytes)
}
