//! Even traffic to two backends, whose health a script gives from moment to moment.

use http::{HeaderMap, Method};

use super::proxy::{Proxy, Request};
use super::runs::{Run, Runs};
use crate::rollout::tests::rig::UP;
use crate::rollout::{Outcome, Pods, Side, Substance};
use crate::split::Key;
use crate::testing::Dice;

#[derive(Clone, Copy)]
pub(super) struct Health {
    errors: f64,
    /// The share of requests that get no answer, until their clients give up.
    hangs: f64,
    /// No endpoint is usable, so its requests fail over.
    is_down: bool,
}

pub(super) const WELL: Health = failing(0.005);
pub(super) const UNREACHABLE: Health = Health { is_down: true, ..WELL };

pub(super) const fn failing(errors: f64) -> Health {
    Health { errors, hangs: 0.0, is_down: false }
}

pub(super) const fn hanging(hangs: f64) -> Health {
    Health { hangs, ..WELL }
}

impl Health {
    /// This health between `from` and `to`, and `WELL` at any other time.
    pub(super) fn during(self, from: f64, to: f64, now: f64) -> Self {
        if from <= now && now < to { self } else { WELL }
    }

    pub(super) fn since(self, from: f64, now: f64) -> Self {
        self.during(from, f64::INFINITY, now)
    }

    fn pods(self) -> Pods {
        if self.is_down { Pods { usable: 0, ..UP } } else { UP }
    }
}

#[derive(Clone, Copy)]
pub(super) struct World {
    /// Requests a second.
    pub(super) rate: f64,
    /// The number of sticky users. With 0, requests have no key.
    pub(super) users: usize,
    pub(super) replicas: usize,
    /// Extra requests a second from one user on the canary, all of which fail.
    pub(super) broken_user: f64,
    pub(super) settings: &'static str,
    /// A run that has not ended stops after this long.
    pub(super) seconds: u64,
}

pub(super) const WORLD: World =
    World { rate: 200.0, users: 0, replicas: 1, broken_user: 0.0, settings: "", seconds: 900 };

impl World {
    /// `script` gives the health of the baseline and the canary at each moment.
    pub(super) fn simulate(
        self,
        title: &str,
        runs: u64,
        script: impl Fn(f64) -> [Health; 2],
    ) -> Runs {
        let Self { users, replicas, .. } = self;
        let title = format!("{title} (users: {users}, replicas: {replicas})");
        Runs::of(title, runs, |seed| self.run(Dice(seed), &script))
    }

    fn run(self, mut dice: Dice, script: &impl Fn(f64) -> [Health; 2]) -> Run {
        let proxy = Proxy::new(self.settings, self.replicas, dice.bits() as u32);
        // A random offset lets faults begin anywhere between two ticks.
        let began = dice.fraction();
        let (mut cluster, mut rises, mut now) =
            (Cluster::new(self, proxy, dice), Vec::new(), began);
        for _ in 0..self.seconds {
            let weight = cluster.proxy.machine.state().weight();
            cluster.proxy.tick(now, script(now).map(Health::pods));
            let state = cluster.proxy.machine.state();
            rises.extend((state.weight() > weight).then_some(now));
            if !state.stage.is_open() {
                break;
            }
            cluster.serve_a_second(now, script);
            now += 1.0;
        }
        Run {
            state: cluster.proxy.machine.state().clone(),
            began,
            ended: now,
            rises,
            harm: cluster.harm,
        }
    }
}

struct Cluster {
    world: World,
    proxy: Proxy,
    dice: Dice,
    users: Vec<Key>,
    broken_user: Key,
    /// When the canary failed a request or left it hanging.
    harm: Vec<f64>,
}

impl Cluster {
    fn new(world: World, proxy: Proxy, mut dice: Dice) -> Self {
        let mut user = |is_early: bool| loop {
            let key = proxy.assigner.key(&dice.bits().to_le_bytes());
            if proxy.cohort.includes(key, 500) == is_early {
                break key;
            }
        };
        // However few the users are, a weight of 5% is 5% of the traffic.
        let users = (0..world.users).map(|index| user(index % 20 == 0)).collect();
        let broken_user = user(true);
        Self { world, proxy, dice, users, broken_user, harm: Vec::new() }
    }

    fn serve_a_second(&mut self, start: f64, script: &impl Fn(f64) -> [Health; 2]) {
        let requests = self.dice.round(self.world.rate);
        for nth in 0..requests {
            let at = start + (nth as f64 + 0.5) / requests as f64;
            let user =
                (self.world.users > 0).then(|| self.users[self.dice.below(self.world.users)]);
            let key =
                user.unwrap_or_else(|| self.proxy.assigner.key(&self.dice.bits().to_le_bytes()));
            let side = self.proxy.side_of(key);
            if !self.serve(at, user, side, script(at)) && side == Side::Canary {
                self.harm.push(at);
            }
        }
        for _ in 0..self.dice.round(self.world.broken_user) {
            self.serve(start, Some(self.broken_user), Side::Canary, [failing(1.0); 2]);
        }
    }

    /// Returns false if the side that the request was assigned to got it, and did not answer it well.
    fn serve(&mut self, at: f64, user: Option<Key>, side: Side, health: [Health; 2]) -> bool {
        let Health { errors, hangs, is_down } = health[side as usize];
        let reply = if !is_down && hangs > 0.0 && self.dice.fraction() < hangs {
            (None, f64::INFINITY)
        } else if is_down || self.dice.fraction() < errors {
            (Some(Outcome::Failed), 0.001)
        } else {
            (Some(Outcome::Served), 0.001)
        };
        let (replica, headers) = (self.dice.below(self.world.replicas), &HeaderMap::new());
        let on_baseline = health[0];
        let fails_on_baseline = side == Side::Canary
            && (on_baseline.is_down
                || self.dice.fraction() < on_baseline.errors + on_baseline.hangs);
        let request = Request {
            at,
            replica,
            user,
            side,
            method: &Method::GET,
            path: "/",
            headers,
            fails_on_baseline,
            substance: Substance::Content,
        };
        if !self.proxy.serve(&request, reply) {
            return true;
        }
        let other = Side::BOTH[1 - side as usize];
        if is_down && !health[other as usize].is_down {
            self.serve(at, user, other, health);
        }
        reply.0 == Some(Outcome::Served)
    }
}
