use std::collections::HashMap;
use std::hash::Hash;

/// A map to sorted sets, most of which have one item.
pub(super) struct Multi<K, V>(HashMap<K, Vec<V>>);

impl<K, V> Default for Multi<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Hash + Eq + Clone, V: Ord + Clone> Multi<K, V> {
    pub(super) fn get(&self, key: &K) -> &[V] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&K, &[V])> {
        self.0.iter().map(|(key, values)| (key, &values[..]))
    }

    pub(super) fn insert(&mut self, key: &K, value: &V) {
        let values = self.0.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1));
        if let Err(place) = values.binary_search(value) {
            values.insert(place, value.clone());
        }
    }

    pub(super) fn remove(&mut self, key: &K, value: &V) {
        let Some(values) = self.0.get_mut(key) else { return };
        if let Ok(place) = values.binary_search(value) {
            values.remove(place);
        }
        if values.is_empty() {
            self.0.remove(key);
        }
    }
}
