//! What kube-controller-manager does in one sync, as far as it matters here.

use super::Strategy;
use super::cluster::{Cluster, delete};
use crate::k8s::objects::workloads::{Gate, Pod, WorkloadSpec};
use crate::rollout::Update;

impl Cluster {
    pub(super) fn run_controller(&mut self) {
        self.workload.is_observed = true;
        match (&self.workload.spec, self.case.strategy) {
            (WorkloadSpec::Deployment(spec), _) => {
                self.roll(spec.strategy.fenceposts(self.workload.replicas))
            }
            (_, Strategy::StatefulSet { has_feature_gate, .. }) => self.step(has_feature_gate),
            _ => unreachable!(),
        }
        let replicas = self.workload.replicas;
        let is_complete = [self.ready(&self.template), self.pods.len() as u32] == [replicas; 2];
        self.workload.update = if is_complete { Update::Complete } else { Update::UnderWay };
    }

    /// Brings each ReplicaSet to its size. Pods that are not ready are removed first.
    pub(super) fn run_replica_sets(&mut self) {
        for set in self.sets.clone() {
            let present = self.staying(&set.revision);
            (present..set.replicas).for_each(|_| self.create_pod(None, &set.revision));
            let own =
                self.pods.iter_mut().filter(|it| it.revision == set.revision && !it.is_leaving);
            let mut own: Vec<_> = own.collect();
            own.sort_by_key(|pod| {
                (!pod.is_ready(), pod.gate == Some(Gate::Scheduling), pod.created)
            });
            own.into_iter().skip(set.replicas as usize).for_each(delete);
        }
    }

    fn set_of_template(&self) -> Option<usize> {
        self.sets.iter().position(|set| set.revision == self.template)
    }

    fn sum(&self) -> u32 {
        self.sets.iter().map(|set| set.replicas).sum()
    }

    /// An ordinary rolling update.
    fn roll(&mut self, (surge, unavailable): (u32, u32)) {
        let (replicas, sum) = (self.workload.replicas, self.sum());
        let (surge, unavailable) = if replicas == 0 { (0, 0) } else { (surge, unavailable) };
        let room = (replicas + surge).saturating_sub(sum);
        let Some(new) = self.set_of_template() else { return self.create_set(room.min(replicas)) };
        let size = (self.sets[new].replicas + room).min(replicas);
        if std::mem::replace(&mut self.sets[new].replicas, size) != size {
            return self.sets[new].has_desired_replicas = true;
        }
        let starting = size.saturating_sub(self.ready(&self.template));
        let mut spare = sum.saturating_sub(replicas - unavailable + starting);
        for keeps_ready in [true, false] {
            for old in (0..self.sets.len()).filter(|at| *at != new) {
                let kept = if keeps_ready { self.ready(&self.sets[old].revision) } else { 0 };
                let fewer = spare.min(self.sets[old].replicas.saturating_sub(kept));
                self.sets[old].replicas -= fewer;
                self.sets[old].has_desired_replicas |= fewer > 0;
                spare -= fewer;
            }
        }
    }

    /// Syncs a StatefulSet. With the feature gate off, a pod waits only for those above it.
    fn step(&mut self, has_feature_gate: bool) {
        let (replicas, update) = (self.workload.replicas, self.template.clone());
        let is_complete = self.ready(&update) == replicas;
        let WorkloadSpec::StatefulSet(spec) = &mut self.workload.spec else { unreachable!() };
        spec.update_revision = Some(update.clone());
        if is_complete {
            spec.current_revision = Some(update.clone());
        }
        let (spec, is_whole) = (spec.clone(), self.all_ready() == replicas);
        for ordinal in 0..replicas {
            let is_ready = self.pod(ordinal).map(|pod| pod.is_ready());
            if is_ready.is_none() {
                let below = spec.current_revision.as_ref().filter(|_| ordinal < spec.partition);
                self.create_pod(Some(ordinal), below.unwrap_or(&update));
            }
            if spec.is_ordered && is_ready != Some(true) {
                return;
            }
        }
        for ordinal in (spec.partition..replicas).rev().filter(|_| is_whole || !has_feature_gate) {
            let pod = self.pod(ordinal).unwrap();
            if pod.revision != update {
                delete(pod);
            }
            if !pod.is_ready() {
                return;
            }
        }
    }

    fn pod(&mut self, ordinal: u32) -> Option<&mut Pod> {
        let name = format!("shop-{ordinal}");
        self.pods.iter_mut().find(|pod| *pod.name == *name)
    }
}
