//! Whole rollouts against models of the two controllers, with the real machine and seeded races.

mod cluster;
mod controllers;
mod safeguards;
mod world;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use self::world::World;
use crate::rollout::{Cause, Stage, Verb};

const SEEDS: u64 = 400;
/// The rollout's deadline, in seconds. Only a canary that is never ready may reach it.
const DEADLINE: u32 = 250;

#[derive(Clone, Copy, Debug)]
enum Strategy {
    /// With no `unavailable`, the manifest leaves it at its default.
    Deployment {
        surge: u32,
        unavailable: Option<u32>,
        shrinks: bool,
    },
    StatefulSet {
        budget: u32,
        is_ordered: bool,
        has_feature_gate: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Good,
    Forced,
    Aborted,
    NeverReady,
    Superseded,
    Reverted,
    Removed,
    /// An autoscaler adds pods, and takes them away again.
    Scaled,
    /// It is aborted, and then goes through zero replicas.
    Restarted,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    seed: u64,
    replicas: u32,
    strategy: Strategy,
    steps: &'static str,
    outcome: Outcome,
    /// The weight, in percent, from which a person may step in.
    meddles_from: f64,
    /// How many seconds that person waits first.
    hesitates: u32,
}

impl Case {
    fn draw(seed: u64, strategy: impl Fn(&mut SmallRng, u32) -> Strategy) -> Self {
        use Outcome::*;
        let rng = &mut SmallRng::seed_from_u64(seed);
        let replicas = 1 + seed as u32 % 20;
        let steps = ["[1]", "[5, 25, 50]", "[0, 100]", "[50, 99]", "[1, 10, 33.33, 75, 90]"];
        let outcomes = [
            Good, Forced, Aborted, Aborted, NeverReady, Superseded, Reverted, Removed, Scaled,
            Restarted,
        ];
        Self {
            seed,
            replicas,
            strategy: strategy(rng, replicas),
            steps: steps.choose(rng).unwrap(),
            outcome: *outcomes.choose(rng).unwrap(),
            meddles_from: *[0.0, 1.0, 30.0, 50.0, 75.0, 100.0].choose(rng).unwrap(),
            hesitates: rng.random_range(0..3),
        }
    }

    /// The world checks its invariants after every move.
    fn run(self) {
        let mut world = World::new(self);
        world.until("adoption", |world| world.is_ordinary_at("v1"));
        world.apply_template("v2");
        world.until("the start", |world| *world.state().canary == *"v2");
        if world.state().stage == Stage::Promoted {
            assert_eq!(self.replicas, 1, "it was not judged: {self:?}");
            return;
        }
        let is_deployment = matches!(self.strategy, Strategy::Deployment { .. });
        if self.outcome == Outcome::NeverReady {
            world.wait(DEADLINE);
        } else {
            world.until("a person", |world| world.state().weight().number() >= self.meddles_from);
            world.wait(self.hesitates);
        }
        let outcome = match self.outcome {
            Outcome::Scaled | Outcome::Restarted if !is_deployment => Outcome::Good,
            Outcome::Aborted | Outcome::Restarted if world.state().stage == Stage::Promoted => {
                Outcome::Good
            }
            outcome => outcome,
        };
        match outcome {
            Outcome::Good | Outcome::NeverReady => {}
            Outcome::Forced => world.say(Verb::Promote),
            Outcome::Aborted => world.say(Verb::Abort),
            Outcome::Scaled => {
                world.scale(self.replicas * 2);
                world.wait(self.hesitates + 1);
                world.scale(self.replicas);
            }
            Outcome::Restarted => {
                world.say(Verb::Abort);
                world.wait(self.hesitates);
                world.scale(0);
                world.until("no pod", |world| world.cluster.pods.is_empty());
                world.scale(self.replicas);
            }
            Outcome::Superseded => world.apply_template("v3"),
            Outcome::Reverted => world.apply_template("v1"),
            Outcome::Removed => world.remove_annotation(),
        }
        let last = match outcome {
            Outcome::Good | Outcome::Forced | Outcome::Removed | Outcome::Scaled => "v2",
            Outcome::Superseded => "v3",
            Outcome::Reverted => "v1",
            Outcome::Aborted | Outcome::Restarted | Outcome::NeverReady => {
                world.until("the rollback", |world| world.is_held_at("v1"));
                let cause = if self.outcome == Outcome::NeverReady {
                    Cause::Deadline
                } else {
                    Cause::Aborted
                };
                assert_eq!(world.state().stage, Stage::RolledBack(cause), "{self:?}");
                world.apply_template("v3");
                "v3"
            }
        };
        world.until("the end", |world| world.is_ordinary_at(last));
    }
}

#[test]
fn a_deployment_ends_keeps_its_old_pods_and_has_no_ready_new_one_until_promoted() {
    let strategy = |rng: &mut SmallRng, replicas: u32| {
        let surge = *[0, 1, 1, 2, replicas.div_ceil(4), replicas].choose(rng).unwrap();
        let unavailable = *[0, 0, 1, replicas / 4].choose(rng).unwrap();
        let unavailable = rng.random_bool(0.5).then_some(unavailable.max((surge == 0).into()));
        Strategy::Deployment { surge, unavailable, shrinks: rng.random_bool(0.3) }
    };
    (0..SEEDS).for_each(|seed| Case::draw(seed, strategy).run());
}

#[test]
fn a_stateful_set_ends_and_keeps_its_budget() {
    let strategy = |rng: &mut SmallRng, replicas: u32| Strategy::StatefulSet {
        budget: *[1, 1, 2, 3, replicas.div_ceil(2)].choose(rng).unwrap(),
        is_ordered: rng.random(),
        has_feature_gate: rng.random(),
    };
    (0..SEEDS).for_each(|seed| Case::draw(seed, strategy).run());
}
