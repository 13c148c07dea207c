//! One workload's objects, as the API server and the kubelets keep them.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::SmallRng;
use xxhash_rust::xxh3::xxh3_64;

use super::{Case, Outcome, Strategy};
use crate::k8s::objects::workloads::{
    self, Deployment, Gate, Pod, ReplicaSet, StatefulSet, Workload, WorkloadSpec,
};
use crate::k8s::workloads::plan::{Action, Limit};
use crate::model::Name;
use crate::rollout::Update;

#[derive(Debug)]
pub(super) struct Cluster {
    pub(super) case: Case,
    pub(super) template: Name,
    pub(super) workload: Workload,
    /// The ReplicaSets, the oldest first. Each is named after its revision.
    pub(super) sets: Vec<ReplicaSet>,
    pub(super) pods: Vec<Pod>,
    /// What the webhook would give a new pod of each revision.
    pub(super) gates: BTreeMap<Name, Gate>,
    pub(super) now: i64,
    serial: u32,
}

impl Cluster {
    pub(super) fn new(case: Case) -> Self {
        let template = Name::of_object("v1");
        let spec = match case.strategy {
            Strategy::Deployment { surge, unavailable, .. } => {
                let pods = unavailable.unwrap_or((case.replicas / 4).max((surge == 0).into()));
                let [max_surge, max_unavailable] = [surge, pods].map(|it| it.to_string().into());
                let strategy = workloads::Strategy::Rolling { max_surge, max_unavailable };
                WorkloadSpec::Deployment(Deployment {
                    template: digest(&template),
                    paused: false,
                    paused_by_user: false,
                    own_strategy: strategy.clone(),
                    strategy,
                    noted_strategy: None,
                    has_default_limit: unavailable.is_none(),
                    deadline: None,
                    progress: None,
                    is_exempt: false,
                })
            }
            Strategy::StatefulSet { is_ordered, .. } => WorkloadSpec::StatefulSet(StatefulSet {
                is_rolling: true,
                partition: 0,
                partitioned_by_user: false,
                first_ordinal: 0,
                is_ordered,
                min_ready_seconds: 0,
                current_revision: Some(template.clone()),
                update_revision: Some(template.clone()),
            }),
        };
        let workload = Workload {
            uid: "u".into(),
            resource_version: "1".into(),
            is_observed: true,
            is_deleted: false,
            created: 0,
            update: Update::Complete,
            images: "".into(),
            inputs: Box::default(),
            replicas: case.replicas,
            is_held: false,
            published: None,
            spec,
        };
        let (sets, pods) = Default::default();
        let mut cluster = Self {
            case,
            template,
            workload,
            sets,
            pods,
            gates: BTreeMap::new(),
            now: 0,
            serial: 0,
        };
        if matches!(case.strategy, Strategy::Deployment { .. }) {
            cluster.create_set(case.replicas);
        }
        (0..case.replicas).for_each(|at| cluster.create_pod(Some(at), &Name::of_object("v1")));
        cluster.pods.iter_mut().for_each(|pod| (pod.ready_since, pod.is_up) = (Some(0), true));
        cluster
    }

    pub(super) fn apply_template(&mut self, revision: &str) {
        (self.template, self.workload.is_observed) = (Name::of_object(revision), false);
        if let WorkloadSpec::Deployment(spec) = &mut self.workload.spec {
            spec.template = digest(revision);
        }
    }

    pub(super) fn create_set(&mut self, replicas: u32) {
        let revision = self.template.clone();
        let (name, template) = ((*revision).into(), digest(&revision));
        let created = self.now;
        self.sets.push(ReplicaSet {
            name,
            revision,
            template,
            replicas,
            created,
            is_marked: false,
            has_desired_replicas: true,
            number: None,
            images: "".into(),
        });
    }

    pub(super) fn create_pod(&mut self, ordinal: Option<u32>, revision: &Name) {
        self.serial += 1;
        let gate = self.gates.get(revision).copied();
        self.pods.push(Pod {
            name: format!("shop-{}", ordinal.unwrap_or(self.serial)).into(),
            uid: self.serial.to_string().into(),
            revision: revision.clone(),
            created: self.now,
            ready_since: None,
            is_leaving: false,
            cost: None,
            gate,
            was_gated: gate.is_some(),
            is_up: false,
            has_failed: false,
            images: None,
        });
    }

    pub(super) fn staying(&self, revision: &str) -> u32 {
        self.pods.iter().filter(|pod| *pod.revision == *revision && !pod.is_leaving).count() as u32
    }

    pub(super) fn ready(&self, revision: &str) -> u32 {
        self.pods.iter().filter(|pod| *pod.revision == *revision && pod.is_ready()).count() as u32
    }

    pub(super) fn up(&self, revision: &str) -> u32 {
        self.pods.iter().filter(|pod| *pod.revision == *revision && pod.is_up).count() as u32
    }

    pub(super) fn all_ready(&self) -> u32 {
        self.pods.iter().filter(|pod| pod.is_ready()).count() as u32
    }

    /// Some pods end, and some start, which takes more than a second.
    pub(super) fn run_kubelets(&mut self, rng: &mut SmallRng) {
        self.pods.retain(|pod| !pod.is_leaving || rng.random_bool(0.3));
        for pod in
            self.pods.iter_mut().filter(|pod| !pod.is_leaving && pod.gate != Some(Gate::Scheduling))
        {
            let is_broken = self.case.outcome == Outcome::NeverReady && *pod.revision == *"v2";
            pod.is_up |= !is_broken && self.now > pod.created + 1 && rng.random_bool(0.6);
            pod.ready_since =
                pod.ready_since.or((pod.is_up && pod.gate.is_none()).then_some(self.now));
        }
    }

    pub(super) fn write(&mut self, action: &Action) {
        let Self { workload, sets, pods, .. } = self;
        let set = |name: &str| sets.iter().position(|set| *set.name == *name).unwrap();
        match (action, &mut workload.spec) {
            (Action::CheckWebhook, _) => {}
            (Action::Limit(Limit { strategy, original }), WorkloadSpec::Deployment(spec)) => {
                (spec.strategy, spec.noted_strategy) = (strategy.clone(), original.clone());
            }
            (Action::OpenGate { uid, .. }, _) => {
                pods.iter_mut().filter(|pod| pod.uid == *uid).for_each(|pod| pod.gate = None)
            }
            (Action::Partition(at), WorkloadSpec::StatefulSet(spec)) => {
                (spec.partition, workload.is_held) = (*at, true);
            }
            (Action::LetGo { resume: true }, WorkloadSpec::StatefulSet(spec)) => {
                (spec.partition, workload.is_held) = (0, false);
            }
            (Action::Publish(shown), _) => workload.published = shown.clone(),
            (Action::CurrentRevision(revision), WorkloadSpec::StatefulSet(spec)) => {
                spec.current_revision = Some(revision.clone());
            }
            (Action::Scale { set: name, replicas }, _) => {
                let at = set(name);
                sets[at].replicas = replicas.unwrap_or(sets[at].replicas);
                sets[at].has_desired_replicas = false;
            }
            (Action::DeletePod { uid, .. }, _) => {
                pods.iter_mut().filter(|pod| pod.uid == *uid).for_each(delete);
            }
            _ => panic!("{action:?} makes no sense here: {:?}", self.case),
        }
        workload.is_observed &= !matches!(action, Action::Partition(_) | Action::LetGo { .. });
    }
}

pub(super) fn delete(pod: &mut Pod) {
    (pod.is_leaving, pod.is_up) = (true, false);
}

fn digest(revision: &str) -> u64 {
    xxh3_64(revision.as_bytes())
}
