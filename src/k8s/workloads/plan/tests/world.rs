//! A leader and a replica that lags, racing the cluster's own controllers.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::cluster::Cluster;
use super::{Case, DEADLINE, Outcome, Strategy};
use crate::k8s::objects::workloads::{Gate, ReplicaSet, WorkloadSpec};
use crate::k8s::workloads::plan::{Action, Declaration, Snapshot};
use crate::model::{Name, ObjectRef, Percent, Rollout};
use crate::rollout::{Facts, Machine, Order, Pods, Report, Stage, State, Status, Verb};

pub(super) struct World {
    pub(super) cluster: Cluster,
    object: ObjectRef,
    name: Name,
    settings: Option<Arc<Rollout>>,
    machine: Option<Machine>,
    /// What the second replica routes by.
    peer: Option<State>,
    /// A run, and how many pods the release before it had left its baseline short of.
    inherited: (u32, u32),
    was_scaled: bool,
    rng: SmallRng,
    /// What was written and decided, to explain a failure.
    story: Vec<String>,
}

impl World {
    pub(super) fn new(case: Case) -> Self {
        let mut text = format!(
            "steps = {}\nmin_step = '1s'\nadvance_when_quiet = true\ndeadline = '{DEADLINE}s'\n",
            case.steps
        );
        text += &match case.strategy {
            Strategy::StatefulSet { budget, .. } => format!("max_unavailable = {budget}"),
            Strategy::Deployment { shrinks, .. } => {
                format!("shrink_stable = {shrinks}\nbake = '3s'")
            }
        };
        let mut world = Self {
            cluster: Cluster::new(case),
            object: "deployment/default/shop".parse().unwrap(),
            name: Name::of_object("workload/default/shop"),
            settings: Some(Arc::new(toml::from_str(&text).unwrap())),
            machine: None,
            peer: None,
            inherited: (0, 0),
            was_scaled: false,
            rng: SmallRng::seed_from_u64(!case.seed),
            story: Vec::new(),
        };
        world.declare();
        world
    }

    pub(super) fn state(&self) -> &State {
        self.machine.as_ref().unwrap().state()
    }

    pub(super) fn say(&mut self, verb: Verb) {
        let (release, order) = (self.snapshot().declare().unwrap().release, self.order(verb));
        let before = self.state().clone();
        self.machine.as_mut().unwrap().obey(&order, &release);
        self.check_withdrawal(&before);
    }

    pub(super) fn remove_annotation(&mut self) {
        (self.settings, self.machine, self.peer) = (None, None, None);
    }

    pub(super) fn scale(&mut self, replicas: u32) {
        // Otherwise the controller would share the change among the ReplicaSets.
        (0..3).for_each(|_| self.write());
        let is_held = self.state().stage != Stage::Promoted;
        let is_prepared =
            self.cluster.sets.iter().all(|set| set.replicas == 0 || !set.has_desired_replicas);
        self.require(is_prepared || !is_held, "no ReplicaSet has `desired-replicas`");
        (self.cluster.workload.replicas, self.was_scaled) = (replicas, true);
    }

    pub(super) fn wait(&mut self, seconds: u32) {
        (0..seconds).for_each(|_| self.second());
    }

    pub(super) fn until(&mut self, what: &str, is_so: impl Fn(&Self) -> bool) {
        for _ in 0..DEADLINE {
            if is_so(self) {
                return;
            }
            self.second();
        }
        self.require(false, &format!("it comes to {what}"));
    }

    pub(super) fn is_ordinary_at(&self, revision: &str) -> bool {
        let is_running = match &self.cluster.workload.spec {
            WorkloadSpec::Deployment(spec) => spec.strategy == spec.own_strategy,
            WorkloadSpec::StatefulSet(spec) => spec.partition == 0,
        };
        let phase = self.cluster.workload.published.as_ref().map(|(phase, _)| &**phase);
        let is_promoted =
            |it: &Machine| *it.state().canary == *revision && phase == Some("promoted");
        self.has_only(revision)
            && is_running
            && !self.cluster.workload.is_held
            && self.machine.as_ref().map_or(phase.is_none(), is_promoted)
    }

    pub(super) fn is_held_at(&self, revision: &str) -> bool {
        self.has_only(revision) && !self.state().is_moving()
    }

    fn has_only(&self, revision: &str) -> bool {
        let Cluster { case, pods, .. } = &self.cluster;
        let running = pods.iter().filter(|pod| pod.gate != Some(Gate::Scheduling)).count();
        [self.cluster.ready(revision), running as u32]
            == [self.least_old_pods().max(self.cluster.ready(revision).min(case.replicas)); 2]
            && self.snapshot().actions(self.cluster.now).is_empty()
    }

    /// What a limit that the manifest states leaves of the old revision, while a release is held.
    fn least_old_pods(&self) -> u32 {
        match &self.cluster.workload.spec {
            WorkloadSpec::Deployment(spec)
                if self.machine.as_ref().is_some_and(|it| it.state().stage != Stage::Promoted) =>
            {
                spec.most_old(self.cluster.case.replicas)
            }
            _ => self.cluster.case.replicas,
        }
    }

    fn order(&self, verb: Verb) -> Order {
        Status::new(&self.name, self.state(), "").order(verb)
    }

    pub(super) fn snapshot(&self) -> Snapshot<'_> {
        Snapshot {
            is_unreadable: false,
            object: &self.object,
            name: &self.name,
            workload: &self.cluster.workload,
            sets: self.cluster.sets.iter().collect(),
            pods: self.cluster.pods.iter().collect(),
            settings: self.settings.as_ref(),
            stored: self.machine.as_ref().map(Machine::state),
            is_annotated: self.settings.is_some(),
            is_routed: true,
            lacks_webhook: false,
        }
    }

    fn second(&mut self) {
        self.cluster.now += 1;
        self.cluster.run_kubelets(&mut self.rng);
        for _ in 0..4 {
            self.race();
            self.write();
        }
        self.tick();
    }

    fn write(&mut self) {
        self.declare();
        for action in self.snapshot().actions(self.cluster.now) {
            self.tell(format!("{action:?}"));
            self.cluster.write(&action);
            self.race();
        }
    }

    pub(super) fn apply_template(&mut self, revision: &str) {
        self.cluster.apply_template(revision);
        self.snapshot()
            .limit()
            .into_iter()
            .for_each(|limit| self.cluster.write(&Action::Limit(limit)));
    }

    /// The cluster's controllers may or may not get a turn.
    fn race(&mut self) {
        if self.rng.random_bool(0.7) {
            self.cluster.run_controller();
        }
        if self.rng.random_bool(0.7) {
            let gate = |set: &ReplicaSet| {
                Some((set.revision.clone(), self.snapshot().gate(Some(&set.revision))?))
            };
            self.cluster.gates = self.cluster.sets.iter().filter_map(gate).collect();
            self.cluster.run_replica_sets();
        }
        self.check_pods();
    }

    fn declare(&mut self) -> Option<Declaration> {
        let declaration = self.snapshot().declare()?;
        let fresh = || Machine::new(State::under(None, &declaration.release), 0);
        self.machine.get_or_insert_with(fresh).declare(&declaration.release, self.cluster.now);
        Some(declaration)
    }

    fn tick(&mut self) {
        let Some(Declaration { release, fleet }) = self.declare() else { return };
        let state = self.state().clone();
        if self.peer.is_none() || self.rng.random_bool(0.7) {
            self.peer = Some(state.clone());
        }
        let pods = |revision: &Name| {
            // Only these two have a backend.
            let has_backend = revision == state.serving() || *revision == state.canary;
            let (total, ready) = (self.cluster.staying(revision), self.cluster.up(revision));
            if has_backend { Pods { total, ready, usable: ready } } else { Pods::default() }
        };
        let report = |&State { run, epoch, .. }| Report { run, epoch, ..Report::default() };
        let facts = Facts {
            cut_off: Vec::new(),
            baseline: pods(&state.baseline),
            canary: pods(&state.canary),
            fleet: Some(fleet),
            is_out_of_reach: false,
            replicas: vec![("the peer".to_owned(), self.peer.as_ref().map(report))],
        };
        let machine = self.machine.as_mut().unwrap();
        machine.tick(&release.settings, &facts);
        machine.rise();
        let decisions = machine.take_decisions();
        // Another leader takes over.
        if self.rng.random_bool(0.05) {
            *machine = Machine::new(machine.state().clone(), state.run);
        }
        decisions.into_iter().for_each(|decision| self.tell(decision.sentence));
        self.check_withdrawal(&state);
    }

    fn check_pods(&mut self) {
        let Case { replicas, strategy, outcome, .. } = self.cluster.case;
        let Some(state) = self.machine.as_ref().map(Machine::state) else { return };
        if let Strategy::StatefulSet { budget, is_ordered, has_feature_gate } = strategy {
            // This controller answers a new template with a deletion, whatever is down already.
            let is_hasty = !is_ordered && !has_feature_gate;
            let extra = is_hasty && matches!(outcome, Outcome::Superseded | Outcome::Reverted);
            let is_kept = replicas - self.cluster.all_ready() <= budget + u32::from(extra);
            self.require(is_kept, "the budget holds");
        }
        let (run, pods) = (state.run, self.cluster.staying(&state.baseline));
        if run != self.inherited.0 {
            let follows_another = *state.canary != *"v2" && outcome != Outcome::Aborted;
            let short = replicas.saturating_sub(self.cluster.ready(&state.baseline));
            self.inherited = (run, if follows_another { short } else { 0 });
        }
        let is_promoted = state.stage == Stage::Promoted;
        if let Strategy::Deployment { surge, shrinks, .. } = strategy {
            let is_hidden = is_promoted || self.cluster.ready(&state.canary) == 0;
            self.require(is_hidden, "no pod is ready before its promotion");
            if surge > 0 && !shrinks && !is_promoted && !self.was_scaled {
                let is_kept = pods + self.inherited.1 >= self.least_old_pods();
                self.require(is_kept, "the baseline keeps its pods");
            }
        }
        if !state.stage.is_open() || self.was_scaled {
            return;
        }
        let slack = match (strategy, &self.cluster.workload.spec) {
            (Strategy::StatefulSet { budget, .. }, _) => budget,
            (_, WorkloadSpec::Deployment(spec)) => spec.strategy.fenceposts(replicas).1,
            _ => unreachable!(),
        };
        let peer = self.peer.as_ref().filter(|peer| peer.run == run);
        let least = peer.map_or(Percent::NONE, State::weight).min(state.weight());
        let has_enough = pods + slack + self.inherited.1 >= least.rest().of(replicas);
        self.require(has_enough, "the baseline has the pods for its traffic");
    }

    /// A rollback may raise the load of the baseline's pods to 1.5 times their usual one.
    fn check_withdrawal(&self, before: &State) {
        let (state, cluster) = (self.state(), &self.cluster);
        let is_withdrawn =
            matches!(state.stage, Stage::RolledBack(_)) && state.weight() < before.weight();
        // Where one side has no pod, the other has all the traffic anyway.
        if is_withdrawn && cluster.ready(&state.baseline).min(cluster.up(&state.canary)) > 0 {
            let usual =
                f64::from(cluster.ready(&state.baseline)) / f64::from(cluster.case.replicas);
            let is_spared = state.weight().rest().ratio() <= 1.5 * usual + 1e-4
                || cluster.ready(&state.baseline) >= self.least_old_pods();
            self.require(is_spared, "a rollback does not flood the baseline");
        }
    }

    fn tell(&mut self, what: String) {
        let cluster = &self.cluster;
        let pods = ["v1", "v2", "v3"].map(|it| (cluster.ready(it), cluster.staying(it)));
        self.story.push(format!("{}s, with {pods:?} pods ready and staying: {what}", cluster.now));
    }

    #[track_caller]
    fn require(&self, is_so: bool, rule: &str) {
        let Cluster { case, sets, now, .. } = &self.cluster;
        let latest = &self.story[self.story.len().saturating_sub(20)..];
        let sizes = || Vec::from_iter(sets.iter().map(|set| set.replicas));
        assert!(is_so, "untrue at {now}s: {rule}\n{case:?}\n{}\n{:?}", latest.join("\n"), sizes());
    }
}
