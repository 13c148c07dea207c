//! The counts of experiments: one ConfigMap for each, in Splitway's own namespace.
//!
//! It is named `NAME-experiment-HASH`, where the hash is the 64-bit XXH3 of the experiment's name. Its
//! binary key `counts` holds an `experiment::Counts`. No replica watches these.
//!
//! An Event in the experiment's own namespace has its results, for those who may read no other.

use k8s_openapi::api::core::v1::ConfigMap;
use xxhash_rust::xxh3::xxh3_64;

/// The label of these ConfigMaps. Its value is the installation's name.
pub(crate) const LABEL: &str = "splitway.io/experiment-counts";
pub(crate) const NAME_ANNOTATION: &str = "splitway.io/counts-of";
/// When the counts were last written.
pub(crate) const TIME_ANNOTATION: &str = "splitway.io/written";
pub(crate) const DATA_KEY: &str = "counts";
/// The annotation of such an Event that holds the results, as JSON.
pub(crate) const RESULTS: &str = "splitway.io/experiment-results";

/// The name of the ConfigMap.
pub(crate) fn object_name(installation: &str, experiment: &str) -> String {
    format!("{installation}-experiment-{:016x}", xxh3_64(experiment.as_bytes()))
}

/// The name of the Event. A team that reads it may have no way to learn the installation's name.
pub(crate) fn copy_name(experiment: &str) -> String {
    object_name("splitway", experiment)
}

/// Empty, and so unreadable, if the key is missing.
pub(crate) fn take_counts(map: &mut ConfigMap) -> Vec<u8> {
    let counts = map.binary_data.as_mut().and_then(|data| data.remove(DATA_KEY));
    counts.map(|counts| counts.0).unwrap_or_default()
}
