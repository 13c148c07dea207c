//! A replica's tracker, fed as the workers feed it, on a clock of its own.

use std::sync::Arc;
use std::time::Duration;

use crate::experiment::{Counts, Identity, Micros, Proof, SECOND, Seen, Status, Tracker};
use crate::model::{Experiment, WrittenExperiment};
use crate::telemetry::WorkerId;

pub(super) const EVEN: &str = "a = 50, b = 50";
const START: Micros = 1_800_000_000 * SECOND;

/// It has the goal `order`, unless `more` names others.
pub(super) fn experiment(split: &str, more: &str) -> Arc<Experiment> {
    let goals = if more.contains("goals") { "" } else { "goals = { order = {} }" };
    let written: WrittenExperiment =
        toml::from_str(&format!("split = {{ {split} }}\n{goals}\n{more}")).unwrap();
    Arc::new(written.check(None, &"checkout".parse().unwrap()).unwrap())
}

#[derive(Clone, Copy)]
pub(super) struct Person {
    pub(super) hash: u64,
    pub(super) arm: usize,
}

pub(super) struct Request {
    pub(super) arm: usize,
    pub(super) is_sure: bool,
    pub(super) has_failed: bool,
    pub(super) took: Duration,
    /// Present while there is an exposure log.
    pub(super) id: Option<&'static str>,
}

pub(super) struct Replica {
    pub(super) tracker: Tracker,
    pub(super) now: Micros,
}

/// What the replicas share.
#[derive(Default)]
pub(super) struct Store(pub(super) Option<Vec<u8>>);

impl Replica {
    pub(super) fn new(experiment: &Arc<Experiment>) -> Self {
        Self::numbered(experiment, 0)
    }

    pub(super) fn numbered(experiment: &Arc<Experiment>, writer: u64) -> Self {
        Self { tracker: Tracker::new(experiment.clone(), writer), now: START }
    }

    /// The visitor with this key, in the arm that the present weights give them.
    pub(super) fn person(&self, key: u64) -> Person {
        let (arm, hash) = self.tracker.run.draw(&key.to_le_bytes());
        Person { hash, arm }
    }

    /// The first visitors who are drawn into this arm.
    pub(super) fn people(&self, arm: usize, count: usize) -> Vec<Person> {
        (0..).map(|key| self.person(key)).filter(|it| it.arm == arm).take(count).collect()
    }

    pub(super) fn visit(&mut self, person: Person) {
        self.visit_with(person, |_| {});
    }

    pub(super) fn visit_with(&mut self, person: Person, change: impl FnOnce(&mut Request)) {
        let (Person { hash: visitor, arm }, took) = (person, Duration::from_millis(20));
        let mut request = Request { arm, is_sure: true, has_failed: false, took, id: None };
        change(&mut request);
        let Request { is_sure, has_failed, took, id, .. } = request;
        let seen = Seen { visitor, arm, is_sure, has_returned: false, has_failed };
        let identity = id.map(|id| Box::new(Identity::Anonymous(id.into())));
        self.now += 1;
        self.tracker.run.batch(worker()).expose(&seen, || took, || (self.now, identity));
    }

    /// Reaches the first goal, on a route of the experiment.
    pub(super) fn order(&mut self, person: Person, value: f64) {
        self.reach(person, (0, value), Proof::Route);
    }

    pub(super) fn reach(&mut self, person: Person, goal: (usize, f64), proof: Proof) {
        self.now += 1;
        self.tracker.run.batch(worker()).convert((person.hash, person.arm), goal, self.now, proof);
    }

    /// Gives each arm so many visitors, of whom so many order.
    pub(super) fn fill(&mut self, arms: &[(usize, usize)]) {
        for (arm, &(visitors, buyers)) in arms.iter().enumerate() {
            let people = self.people(arm, visitors);
            people.iter().for_each(|person| self.visit(*person));
            people[..buyers].iter().for_each(|person| self.order(*person, 0.0));
        }
    }

    /// Takes in the batch, and forgets it as if it were stored. Then an hour passes.
    pub(super) fn settle(&mut self) {
        self.tracker.collect();
        self.tracker.saved(u64::MAX);
        self.now += 3600 * SECOND;
    }

    pub(super) fn status(&mut self) -> Status {
        self.tracker.collect();
        self.tracker.status(vec!["shop".to_owned()])
    }

    pub(super) fn read(&mut self, store: &Store) {
        self.tracker.collect();
        if let Some(bytes) = &store.0 {
            self.tracker.rebase(Counts::decode(bytes).unwrap());
        }
    }

    /// Writes without learning the outcome. Returns the serial that was written.
    pub(super) fn write_blindly(&mut self, store: &mut Store) -> u64 {
        self.read(store);
        let snapshot = self.tracker.snapshot().unwrap();
        store.0 = Some(snapshot.bytes);
        snapshot.serial
    }

    /// Returns the lines of the exposure log.
    pub(super) fn write(&mut self, store: &mut Store) -> String {
        let serial = self.write_blindly(store);
        String::from_utf8(self.tracker.saved(serial)).unwrap()
    }
}

fn worker() -> WorkerId {
    WorkerId::all(1).next().unwrap()
}

/// The visitors of each arm, and how many of them have ordered.
pub(super) fn table(status: &Status) -> Vec<(u64, u64)> {
    status.variants.iter().map(|arm| (arm.visitors, arm.goals["order"].visitors)).collect()
}

/// The same over all arms.
pub(super) fn totals(status: &Status) -> (u64, u64) {
    (status.visitors(), table(status).iter().map(|(_, buyers)| buyers).sum())
}
