//! The ConfigMaps of CA certificates that policies and Gateways name. No other is kept.
//!
//! They have no last good value: deleting one must revoke what it allowed.

use crate::k8s::cluster::{Cluster, turns};
use crate::k8s::objects::gateway::CaBundle;
use crate::model::Key;

impl Cluster {
    pub(super) fn set_ca_bundle(&mut self, key: Key, bundle: Option<CaBundle>) {
        let bundle = bundle.unwrap_or_else(|| Err("it does not exist".to_owned()));
        let all = &mut self.gateways.ca_bundles;
        if all.contains(&key) && all.read.get(&key) != Some(&bundle) {
            self.stale.extend(all.users.get(&key).iter().cloned());
            all.unread.remove(&key);
            all.read.insert(key, bundle);
        }
    }

    /// Whether an object that names these ConfigMaps has to wait for one to be read.
    pub(super) fn awaits_ca_bundle(&self, config_maps: &[Key]) -> bool {
        !self.credentials.are_assumed
            && config_maps.iter().any(|key| self.gateways.ca_bundles.unread.contains(key))
    }

    pub(crate) fn wants_ca_bundle(&self, config_map: &Key) -> bool {
        self.gateways.ca_bundles.contains(config_map)
    }

    pub(crate) fn wanted_ca_bundles(&self) -> impl Iterator<Item = &Key> {
        self.gateways.ca_bundles.keys()
    }

    /// The wanted ConfigMaps that have not been read yet. Namespaces take turns.
    pub(crate) fn unread_ca_bundles(&self) -> impl Iterator<Item = &Key> {
        turns::by_turns(&self.gateways.ca_bundles.unread)
    }
}
