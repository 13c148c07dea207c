//! Makes a translation live, and keeps what its next one needs. An Ingress and a Gateway's route
//! are alike in this.

use std::collections::BTreeSet;
use std::mem::replace;
use std::sync::Arc;

use super::backends::{BackendHandle, Sources};
use super::view::Lookups;
use super::{Cluster, Problem};
use crate::control::Control;
use crate::k8s::objects::{BackendUse, Fault, LastGood, Reason, weights_key};
use crate::k8s::translate::Translation;
use crate::model::{Key, Kind, ObjectRef};

/// What is kept of a route's last translation.
#[derive(Default)]
pub(super) struct Translated {
    /// Its uid is empty until the route has been translated.
    pub(super) last_good: LastGood,
    /// Some setting is broken, so a change to the stored last good settings matters.
    pub(super) has_fallen_back: bool,
    /// The Services that were looked up, even missing ones.
    pub(super) services: Box<[Key]>,
    backends: Box<[BackendHandle]>,
}

impl Cluster {
    pub(super) fn all_translated(&self) -> impl Iterator<Item = (ObjectRef, &Translated)> {
        let ingresses =
            self.ingresses.iter().map(|(key, it)| (ObjectRef::ingress(key), &it.translated));
        ingresses.chain(self.gateways.routes.iter().map(|(id, it)| (id.clone(), &it.translated)))
    }

    fn translated(&mut self, id: &ObjectRef) -> Option<&mut Translated> {
        match id.kind {
            Kind::Ingress => Some(&mut self.ingresses.get_mut(&id.key)?.translated),
            _ => Some(&mut self.gateways.routes.get_mut(id)?.translated),
        }
    }

    pub(super) fn set_stored(&mut self, id: ObjectRef, stored: Option<LastGood>) {
        let progress = |it: &mut Translated| (it.has_fallen_back, !it.last_good.uid.is_empty());
        let (has_fallen_back, is_translated) =
            self.translated(&id).map(progress).unwrap_or_default();
        self.stale.extend(has_fallen_back.then(|| id.clone()));
        match stored.filter(|stored| !is_translated || stored.has_marks()) {
            Some(stored) => self.stored.insert(id, stored),
            None => self.stored.remove(&id),
        };
    }

    /// This replica's last good settings of the object with this `uid`, and the stored ones.
    pub(super) fn memory<'a>(
        &'a self,
        id: &ObjectRef,
        uid: &str,
        own: &'a Translated,
    ) -> [Option<&'a LastGood>; 2] {
        [Some(&own.last_good), self.stored.get(id)].map(|it| it.filter(|known| *known.uid == *uid))
    }

    /// Serves a translation, and returns the backends that the one before it used. `uid` is `None`
    /// if the object is gone, or is not Splitway's to serve.
    pub(super) fn serve(
        &mut self,
        id: &ObjectRef,
        uid: Option<Arc<str>>,
        mut new: Translation,
        mut asked: Lookups,
        control: &mut Control,
    ) -> Box<[BackendHandle]> {
        // A last good setting may name a Secret that no annotation does.
        let for_backends = BTreeSet::from_iter(new.uses.values().filter_map(BackendUse::secret));
        let expired =
            for_backends.iter().filter_map(|secret| self.certificates.expiry.fault(secret));
        new.faults.extend(expired.map(|why| Fault::new(Reason::InvalidSecret, why)));
        asked.secrets.extend(for_backends);
        self.credentials.replace(id, &asked.secrets);
        // The stored settings can go once a translation has taken them in, unless one is in use.
        if (uid.is_some() || self.uid_of(id).is_none())
            && !self.stored.get(id).is_some_and(LastGood::has_marks)
        {
            self.stored.remove(id);
        }
        let uid = uid.unwrap_or_default();
        let own = new.faults.into_iter().map(|fault| Problem::new(id, &uid, fault));
        let of_map = self.weights.entry_for(&weights_key(id)).zip(new.fault_of_weights);
        self.problems.set(id, own.chain(of_map.map(|(entry, fault)| entry.problem(fault))));

        let sources = Sources { workloads: &self.workloads, credentials: &self.credentials };
        let backends =
            new.uses.into_values().map(|it| self.backends.acquire(it, sources, control)).collect();
        match new.route {
            Some(route) => {
                control.set_route(&route);
                control.order(&route.name, new.order);
            }
            None => control.remove_route(&id.name()),
        }

        let services: Box<[_]> =
            asked.services.iter().map(|key| self.backends.shared(key)).collect();
        let (last_good, has_fallen_back) =
            (LastGood { uid, settings: new.last_good }, new.has_fallen_back);
        let new = Translated { last_good, has_fallen_back, services: services.clone(), backends };
        let old = self.translated(id).map(|kept| replace(kept, new)).unwrap_or_default();
        if old.services != services {
            old.services.iter().for_each(|service| self.readers.remove(service, id));
            services.iter().for_each(|service| self.readers.insert(service, id));
        }
        old.backends
    }
}
