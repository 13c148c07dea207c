//! Translates what is stale, and tells `control`.

use std::mem::{replace, take};

use super::Cluster;
use super::problems::{Kind, Problem};
use crate::control::Control;
use crate::k8s::objects::{Key, LastGood, Service};
use crate::k8s::translate::{self, Canary, Surroundings, Translation};
use crate::model::{Match, Port};
use crate::rollout::State;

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
        let exists =
            |key: &Key| self.ingresses.get(key).is_some_and(|entry| entry.ingress.is_some());
        if self.weights.settle(exists, &mut self.problems) {
            let fallen_back = self.ingresses.iter().filter(|(_, entry)| entry.has_fallen_back);
            self.stale.extend(fallen_back.map(|(key, _)| key.clone()));
        }
        let (canaries, others) = self.take_stale();
        // A backend that one Ingress drops and another takes up keeps its connections.
        let mut released = Vec::new();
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
        for (service, port) in released {
            self.backends.release(&service, &port, control);
        }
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
        let Self { workloads, backends, rollouts, problems, .. } = self;
        let has_declared = workloads.settle(backends, rollouts, problems, control);
        backends.settle(workloads, control);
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
        for key in &stale {
            for path in ingress(key).iter().flat_map(|ingress| &ingress.paths) {
                // A canary is served by whoever has the path, and is at fault if nobody does.
                if is_canary(key) {
                    linked.extend(self.server_of(&path.matched).cloned());
                } else {
                    linked.extend(self.claims.canaries(&path.matched).cloned());
                }
            }
        }
        stale.extend(linked);
        stale.into_iter().partition(is_canary)
    }

    /// Returns the backends that its former route used.
    fn settle_ingress(&mut self, key: &Key, control: &mut Control) -> Vec<(Key, Port)> {
        let Some(entry) = self.ingresses.get(key) else { return Vec::new() };
        let served = entry.ingress.as_ref().filter(|_| entry.served);
        let weights = self.weights.entry_for(key);
        let translation = served.map(|ingress| {
            let memory = [Some(&entry.last_good), self.stored.get(key)];
            let memory = memory.map(|known| known.filter(|known| known.uid == ingress.uid));
            translate::ingress(key, ingress, weights.as_ref().map(|entry| entry.text), memory, self)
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

        faults.extend(self.certificates.grant(key, served, &self.claims));
        let own = served.iter().flat_map(|ingress| {
            faults.iter().map(|(reason, message)| {
                Problem::new(Kind::Ingress, key, &ingress.uid, reason, message.clone())
            })
        });
        let of_map = weights.zip(fault_of_weights).map(|(entry, message)| {
            Problem::new(Kind::ConfigMap, entry.map, entry.uid, translate::INVALID, message)
        });
        self.problems.set(Kind::Ingress, key, own.chain(of_map).collect());

        for (service, port) in &uses {
            self.backends.acquire(service, port, &self.workloads, control);
        }
        match route {
            Some(mut route) => {
                route.tenant = (!self.scope.share_hosts).then(|| key.namespace.clone());
                control.set_route(&route);
                control.order(&route.name, order);
            }
            None => control.remove_route(&key.route_name()),
        }

        let Some(entry) = self.ingresses.get_mut(key) else { return Vec::new() };
        entry.reads.iter().for_each(|service| self.readers.remove(service, key));
        reads.iter().for_each(|service| self.readers.insert(service, key));
        let uid = entry.ingress.as_ref().map(|ingress| ingress.uid.clone()).unwrap_or_default();
        (entry.reads, entry.canary, entry.has_fallen_back) = (reads, canary, has_fallen_back);
        entry.last_good = LastGood { uid, settings: last_good };
        let released = replace(&mut entry.uses, uses);
        // From here on, this replica knows at least as much as the store did.
        if !self.stored.get(key).is_some_and(LastGood::has_marks) {
            self.stored.remove(key);
        }
        if entry.ingress.is_none() {
            self.ingresses.remove(key);
        }
        released
    }
}

impl Surroundings for Cluster {
    fn service(&self, key: &Key) -> Option<&Service> {
        self.backends.service(key)
    }

    fn check_backend(&self, service: &Key, port: &Port) -> Result<(), String> {
        self.backends.check(service, port)
    }

    fn check_path(&self, ingress: &Key, matched: &Match) -> Result<(), String> {
        self.claims.check_path(ingress, matched)
    }

    fn server_of(&self, matched: &Match) -> Option<&Key> {
        self.claims.winner(matched).map(|rank| &rank.key)
    }

    fn has_mistyped_key(&self, ingress: &Key) -> bool {
        self.weights.has_mistyped_key(ingress)
    }

    fn rollout_state(&self, ingress: &Key) -> (Option<&State>, Option<&String>) {
        self.rollouts.get(&ingress.to_string())
    }

    fn canaries(&self, namespace: &str, matched: &Match) -> Vec<&Canary> {
        let own = self.claims.canaries(matched).filter(|key| *key.namespace == *namespace);
        own.filter_map(|key| self.ingresses.get(key)?.canary.as_deref()).collect()
    }
}
