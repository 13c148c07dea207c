//! One change for each object, and a deletion for each that a new list lacks.

use std::collections::HashMap;

use super::Sink;
use crate::k8s::objects::Change;
use crate::model::Key;

pub(super) struct Reflector<T> {
    change: fn(Key, Option<T>) -> Change,
    /// For each object, whether it has been seen since the last list began.
    seen: HashMap<Key, bool>,
}

impl<T> Reflector<T> {
    pub(super) fn new(change: fn(Key, Option<T>) -> Change) -> Self {
        Self { change, seen: HashMap::new() }
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        self.seen.contains_key(key)
    }
}

impl<K, T: From<K> + 'static> Sink<K> for Reflector<T> {
    fn set(&mut self, key: Key, object: Option<K>, changes: &mut Vec<Change>) {
        match object {
            Some(_) => self.seen.insert(key.clone(), true),
            None => self.seen.remove(&key),
        };
        changes.push((self.change)(key, object.map(T::from)));
    }

    fn begin_list(&mut self) {
        self.seen.values_mut().for_each(|seen| *seen = false);
    }

    fn end_list(&mut self, changes: &mut Vec<Change>) {
        let gone = self.seen.extract_if(|_, seen| !*seen);
        changes.extend(gone.map(|(key, _)| (self.change)(key, None)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::objects::Class;

    #[test]
    fn a_new_list_deletes_what_it_lacks_even_after_one_that_failed() {
        let key = |name| Key::default().sibling(name);
        let class =
            || Some(Class { controller: "any".into(), is_default: false, config_map: None });
        let sink: &mut dyn Sink<Class> = &mut Reflector::new(Change::Class);
        for listed in [&["kept", "gone"][..], &["gone"], &["kept"]] {
            sink.begin_list();
            listed.iter().for_each(|name| sink.set(key(name), class(), &mut Vec::new()));
        }
        let mut changes = Vec::new();
        sink.end_list(&mut changes);
        assert!(matches!(&changes[..], [Change::Class(gone, None)] if *gone == key("gone")));
    }
}
