//! A machine whose facts a test sets by hand.

use crate::model::{Name, Release, Rollout, Rule, Variant};
use crate::rollout::sample::Counts;
use crate::rollout::{
    Call, Facts, Kind, Machine, Measure, Pods, Report, Sample, Side, Stage, State, Status, Verb,
    Verdict,
};

pub(super) const UP: Pods = Pods { total: 2, ready: 2, usable: 2 };
pub(super) const DOWN: Pods = Pods { total: 2, ready: 0, usable: 0 };

pub(super) fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// The rollout of these settings, on a route that declares one backend. `to` is "v2" unless given.
pub(super) fn release(declared: &str, settings: &str) -> Release {
    let mut settings: Rollout = toml::from_str(settings).unwrap();
    settings.to.get_or_insert(name("v2"));
    let variants = vec![Variant { name: name(declared), backend: name(declared), weight: 1.0 }];
    Release::on_route(settings, [&Rule { variants, ..Rule::default() }]).unwrap()
}

/// Requests with no key. `bad` draws how many of a side's are bad by a measure.
pub(super) fn sample(requests: [u64; 2], mut bad: impl FnMut(Measure, Side) -> u64) -> Sample {
    let mut sample = Sample::default();
    for measure in Measure::ALL {
        for side in Side::BOTH {
            let (bad, outcomes) = (bad(measure, side), &mut sample[(measure, side)]);
            outcomes.all = Counts { good: requests[side as usize] - bad, bad };
            outcomes.heard = outcomes.all;
        }
    }
    sample
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Traffic {
    None,
    /// Enough good requests to prove a step in one second.
    Good,
    CanaryFails,
    BothFail,
}

/// What the second replica does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Peer {
    Current,
    Lagging,
    Silent,
    /// The peer still reports on another run, in which every request of the canary fails.
    OnAnotherRun,
}

pub(super) struct Rig {
    pub(super) machine: Machine,
    pub(super) release: Release,
    pub(super) baseline: Pods,
    pub(super) canary: Pods,
    pub(super) traffic: Traffic,
    pub(super) peer: Peer,
    now: i64,
}

impl Rig {
    pub(super) fn new(settings: &str) -> Self {
        let release = release("v1", settings);
        let mut machine = Machine::new(State::under(None, &release), 0);
        machine.declare(&release, 0);
        let (traffic, peer) = (Traffic::Good, Peer::Current);
        Self { machine, release, baseline: UP, canary: UP, traffic, peer, now: 0 }
    }

    /// A rollout that is being observed at its first step.
    pub(super) fn observing(settings: &str) -> Self {
        let mut rig = Self::new(settings);
        rig.reach(Stage::Observing);
        rig
    }

    pub(super) fn edit(&mut self, settings: &str) {
        self.declare("v1", settings);
    }

    pub(super) fn declare(&mut self, declared: &str, settings: &str) {
        self.release = release(declared, settings);
        self.machine.declare(&self.release, self.now);
    }

    /// Another machine takes over from the stored state.
    pub(super) fn restart(&mut self) {
        let stored = self.state().encode("shop").unwrap();
        let state = State::decode("shop", stored.as_bytes()).unwrap();
        self.machine = Machine::new(state, self.state().run + 1000);
        self.machine.declare(&self.release, self.now);
    }

    /// Returns the refusal, if there is one.
    pub(super) fn say(&mut self, verb: Verb) -> Option<String> {
        let order = self.status().order(verb);
        self.machine.obey(&order, &self.release);
        let answer = self.state().answer.clone().unwrap();
        assert_eq!(answer.order, order);
        answer.refusal
    }

    pub(super) fn wait(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.now += 1;
            self.machine.declare(&self.release, self.now);
            self.machine.tick(&self.release.settings, &self.facts());
            self.machine.rise();
        }
    }

    #[track_caller]
    pub(super) fn reach(&mut self, stage: Stage) {
        for _ in 0..300 {
            if self.stage() == stage {
                return;
            }
            self.wait(1);
        }
        panic!("it never came to {stage:?}: {:#?}", self.state());
    }

    /// Gives this verdict on every call for some seconds, and returns the calls.
    pub(super) fn answer(&mut self, seconds: u32, verdict: &Verdict) -> Vec<Call> {
        let mut calls = Vec::new();
        for _ in 0..seconds {
            self.wait(1);
            for call in self.machine.take_calls() {
                self.machine.record_verdict(call.serial, verdict.clone());
                calls.push(call);
            }
        }
        calls
    }

    fn facts(&self) -> Facts {
        let State { run, epoch, .. } = *self.state();
        let seen = |traffic| {
            let requests = if traffic == Traffic::None || self.weight() == 0.0 { 0 } else { 2000 };
            sample([requests; 2], |measure, side| match (measure, traffic, side) {
                (Measure::Errors, Traffic::BothFail, _)
                | (Measure::Errors, Traffic::CanaryFails, Side::Canary) => requests,
                _ => 0,
            })
        };
        let peer = match self.peer {
            Peer::Current => Some(Report { run, epoch, ..Report::default() }),
            Peer::Lagging => Some(Report { run, epoch: epoch - 1, ..Report::default() }),
            Peer::Silent => None,
            Peer::OnAnotherRun => {
                Some(Report { run: !run, epoch, sample: seen(Traffic::CanaryFails) })
            }
        };
        let own = Some(Report { run, epoch, sample: seen(self.traffic) });
        let replicas = vec![("the leader".to_owned(), own), ("the peer".to_owned(), peer)];
        Facts { baseline: self.baseline, canary: self.canary, replicas, ..Facts::default() }
    }

    pub(super) fn state(&self) -> &State {
        self.machine.state()
    }

    pub(super) fn status(&self) -> Status {
        Status::new("shop", self.state(), "--config splitway.toml")
    }

    pub(super) fn stage(&self) -> Stage {
        self.state().stage
    }

    pub(super) fn weight(&self) -> f64 {
        self.state().weight().number()
    }

    pub(super) fn kinds(&self) -> Vec<Kind> {
        self.state().decisions.iter().map(|decision| decision.kind).collect()
    }

    #[track_caller]
    pub(super) fn assert_waits(&self, weight: f64, what: &str) {
        let waiting = self.status().waiting.unwrap_or_default();
        assert!(self.weight() == weight && waiting.contains(what), "{:#?}", self.state());
    }
}
