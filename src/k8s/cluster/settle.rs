//! Translates what is stale, and tells `control`.

use std::collections::BTreeSet;
use std::mem::{replace, take};
use std::sync::Arc;

use super::backends::{Held, Sources};
use super::credentials::UNREAD;
use super::problems::{Kind, Problem};
use super::view::{Asked, View};
use super::{Cluster, secrets_of};
use crate::control::Control;
use crate::k8s::objects::gateway::Id;
use crate::k8s::objects::{Key, LastGood, Use};
use crate::k8s::translate::{self, Translation};
use crate::model::{Host, Match, Name, Policy, Route, Rule, Variant};

impl Cluster {
    /// Makes every change so far live.
    pub(crate) fn settle(&mut self, control: &mut Control) {
        if self.scope.workloads {
            control.allow_workloads();
        }
        self.rollouts.changed().for_each(|rollout| self.workloads.state_changed(rollout));
        self.rollouts.settle(control, &mut self.problems);
        // Endpoints first: at a promotion, selectors and weights change almost together.
        self.settle_endpoints(control);
        let exists = |key: &Key| {
            self.ingresses.get(key).is_some_and(|entry| entry.ingress.is_some())
                || Id::of_weights_key(key).is_some_and(|id| self.gateways.has_route(&id))
        };
        if self.weights.settle(exists, &mut self.problems) {
            let fallen_back = self.ingresses.iter().filter(|(_, entry)| entry.has_fallen_back);
            self.stale.extend(fallen_back.map(|(key, _)| key.clone()));
            self.stale.extend(self.gateways.fallen_back().cloned());
        }
        // A backend that one Ingress drops and another takes up keeps its connections.
        let mut released = self.settle_gateways(control);
        let (canaries, others) = self.take_stale();
        for key in canaries.iter().chain(&others) {
            released.extend(self.settle_ingress(key, control));
        }
        if let Some(certificates) = self.certificates.take_changed(self.scope.share_hosts) {
            control.set_cluster_certificates(certificates);
        }
        // A route may have come to use a workload's Service, or below, ceased to.
        self.settle_endpoints(control);
        control.publish();
        self.backends.finish(&self.workloads, control);
        released.into_iter().for_each(|held| self.backends.release(held, control));
        if self.settle_endpoints(control) {
            control.publish();
            self.backends.finish(&self.workloads, control);
        }

        self.stored.shrink_to_fit();
        self.problems.publish(control);
        control.set_problem("service backends", self.backends.faults_of_file());
        control.set_problem("--default-certificate", self.certificates.fault_of_default());
    }

    /// True if some workload was declared anew.
    fn settle_endpoints(&mut self, control: &mut Control) -> bool {
        let Self { workloads, backends, rollouts, problems, credentials, .. } = self;
        let has_declared = workloads.settle(backends, rollouts, problems, control);
        backends.settle(Sources { workloads, credentials }, control);
        has_declared
    }

    /// Makes `control` forget any state of a rollout that the store does not hold.
    pub(crate) fn restate_rollouts(&self, control: &mut Control) {
        for record in self.rollouts.iter() {
            control.set_rollout_state(&record.rollout, Some(record.state.clone()));
        }
        control.publish();
    }

    /// The canaries to translate, and then the other Ingresses, which read what the canaries give.
    fn take_stale(&mut self) -> (Vec<Key>, Vec<Key>) {
        let mut stale = take(&mut self.stale);
        let ingress = |key: &Key| self.ingresses.get(key)?.ingress.as_ref();
        let is_canary = |key: &Key| ingress(key).is_some_and(translate::is_canary);
        let mut linked = Vec::new();
        for ingress in stale.iter().filter_map(ingress) {
            // A canary is served by whoever has the path, and is at fault if nobody does.
            if translate::is_canary(ingress) {
                linked.extend(self.claims.mains(ingress));
            } else {
                let paths = ingress.paths.iter();
                linked.extend(paths.flat_map(|path| self.claims.canaries(&path.matched)).cloned());
            }
        }
        stale.extend(linked);
        stale.into_iter().partition(is_canary)
    }

    /// Returns the backends that its former route used.
    fn settle_ingress(&mut self, key: &Key, control: &mut Control) -> Box<[Held]> {
        let Some(entry) = self.ingresses.get(key) else { return Box::default() };
        let served = entry.ingress.as_ref().filter(|_| entry.served);
        let weights = self.weights.entry_for(key);
        let view = View::new(self);
        let translation = served.map(|ingress| {
            let memory = [Some(&entry.last_good), self.stored.get(key)];
            let memory = memory.map(|known| known.filter(|known| known.uid == ingress.uid));
            let aligned = translate::is_canary(ingress).then(|| self.claims.align(key, ingress));
            let ingress = aligned.as_ref().and_then(Option::as_ref).unwrap_or(ingress);
            translate::ingress(key, ingress, weights.as_ref().map(|it| it.text), memory, &view)
        });
        let Translation {
            route,
            order,
            canary,
            last_good,
            has_fallen_back,
            mut faults,
            fault_of_weights,
            reads,
            uses,
        } = translation.unwrap_or_default();

        let Asked { mut secrets, mut services, .. } = view.finish();
        // A last good setting may name a Secret that no annotation does.
        secrets.extend(secrets_of(key, served).chain(uses.iter().filter_map(Use::secret)));
        self.credentials.replace(key, &secrets);
        faults.retain(|(_, message)| !message.contains(UNREAD));
        services.extend(reads);
        let reads: Box<[_]> = services.iter().map(|key| self.backends.shared(key)).collect();

        let twins = served.iter().flat_map(|it| &it.www_hosts).filter_map(Host::www_twin);
        let twins = twins.filter(|twin| self.check_twin(key, twin).is_ok()).collect();
        faults.extend(self.certificates.grant(key, served, twins, &self.claims));
        let own = served.iter().flat_map(|ingress| {
            faults.iter().map(|(reason, message)| {
                Problem::new(Kind::Ingress, key, &ingress.uid, reason, message.clone())
            })
        });
        let of_map = weights.zip(fault_of_weights).map(|(entry, message)| {
            Problem::new(Kind::ConfigMap, entry.map, entry.uid, translate::INVALID, message)
        });
        self.problems.set(Kind::Ingress, key, own.chain(of_map).collect());

        let held = self.acquire(uses, control);
        match route {
            Some(mut route) => {
                route.tenant = (!self.scope.share_hosts).then(|| key.namespace.clone());
                let ingress = self.ingress_of_any_class(key);
                if let Some(shaped) = ingress.and_then(|(ingress, _)| ingress.shaped.as_ref()) {
                    close(&mut route, &shaped.closed);
                }
                control.set_route(&route);
                control.order(&route.name, order);
            }
            None => control.remove_route(&key.route_name()),
        }

        let Some(entry) = self.ingresses.get_mut(key) else { return Box::default() };
        entry.reads.iter().for_each(|service| self.readers.remove(service, key));
        reads.iter().for_each(|service| self.readers.insert(service, key));
        let uid = entry.ingress.as_ref().map(|ingress| ingress.uid.clone()).unwrap_or_default();
        (entry.reads, entry.canary, entry.has_fallen_back) = (reads, canary, has_fallen_back);
        entry.last_good = LastGood { uid, settings: last_good };
        let released = replace(&mut entry.uses, held);
        // From here on, this replica knows at least as much as the store did.
        if !self.stored.get(key).is_some_and(LastGood::has_marks) {
            self.stored.remove(key);
        }
        if entry.ingress.is_none() {
            self.ingresses.remove(key);
        }
        released
    }

    pub(super) fn acquire(&mut self, uses: Vec<Use>, control: &mut Control) -> Box<[Held]> {
        let sources = Sources { workloads: &self.workloads, credentials: &self.credentials };
        let uses = uses.into_iter().map(|used| self.backends.acquire(used, sources, control));
        // Not collected in place, which would keep the larger allocation.
        let mut held = Vec::with_capacity(uses.len());
        held.extend(uses);
        held.into()
    }
}

/// Moves these matches to rules that keep their guards, and lead nowhere.
fn close(route: &mut Route, closed: &BTreeSet<Match>) {
    let mut added = Vec::new();
    route.rules.retain_mut(|rule| {
        let matches: Vec<_> = rule.matches.extract_if(.., |it| closed.contains(it)).collect();
        if !matches.is_empty() {
            let backend = Name::of_object(translate::CLOSED);
            let variants = vec![Variant { name: Name::none(), backend, weight: 1.0 }];
            let policy = Policy { guards: rule.policy.guards.clone(), ..Policy::default() };
            added.push(Rule { matches, variants, policy: Arc::new(policy), ..Rule::default() });
        }
        // A rollout needs the variant that it divides.
        !rule.matches.is_empty() || route.release.is_some()
    });
    route.rules.append(&mut added);
}
