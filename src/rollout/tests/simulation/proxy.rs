//! The machine, and replicas that count requests as the proxy does, in virtual seconds.

use std::net::Ipv4Addr;
use std::time::Duration;

use http::{HeaderMap, Method};

use crate::model::Release;
use crate::rollout::tests::rig::release;
use crate::rollout::{
    Exchange, Facts, MUTED_FOR, Machine, Outcome, Pods, Report, RunCounters, Side, State,
    is_ignored,
};
use crate::split::{Assigner, Cohort, Key, RequestView};
use crate::telemetry::WorkerId;

pub(super) struct Request<'a> {
    pub(super) at: f64,
    pub(super) replica: usize,
    /// `None` where nothing keeps a user on one side.
    pub(super) user: Option<Key>,
    pub(super) side: Side,
    pub(super) method: &'a Method,
    pub(super) path: &'a str,
    pub(super) headers: &'a HeaderMap,
}

/// What becomes of a request, and after how many seconds. With `None` its client gives up then.
pub(super) type Reply = (Option<Outcome>, f64);

struct Pending {
    at: f64,
    replica: usize,
    exchange: Exchange,
    reply: Reply,
}

pub(super) struct Proxy {
    pub(super) machine: Machine,
    release: Release,
    pub(super) assigner: Assigner,
    pub(super) cohort: Cohort,
    counters: Vec<RunCounters>,
    worker: WorkerId,
    pending: Vec<Pending>,
    /// When the canary, which has one endpoint, first answered.
    first_answer: f64,
    ticks: u64,
}

impl Proxy {
    pub(super) fn new(settings: &str, replicas: usize, seed: u32) -> Self {
        let release = release("v1", settings);
        let mut machine = Machine::new(State::under(None, &release), seed);
        machine.declare(&release, 0);
        let assigner = Assigner::new("", []);
        Self {
            cohort: assigner.cohort(&release.id),
            counters: (0..replicas).map(|_| RunCounters::new(machine.state().run)).collect(),
            worker: WorkerId::all(1).next().unwrap(),
            pending: Vec::new(),
            first_answer: f64::INFINITY,
            ticks: 0,
            machine,
            release,
            assigner,
        }
    }

    pub(super) fn side_of(&self, user: Key) -> Side {
        let is_canary = self.cohort.includes(user, self.machine.state().weight().basis_points());
        if is_canary { Side::Canary } else { Side::Baseline }
    }

    pub(super) fn serve(&mut self, request: &Request, reply: Reply) {
        let Request { at, replica, user, side, method, path, headers } = *request;
        let view = RequestView { headers, query: None, client: Ipv4Addr::LOCALHOST.into() };
        if !is_ignored(&self.release.settings, method, path, &view) {
            let exchange = self.counters[replica].begin(self.worker, side, user, method, path);
            self.pending.push(Pending { at, replica, exchange, reply });
        }
    }

    /// Lets the requests run until `now`, and then has the machine judge them.
    pub(super) fn tick(&mut self, now: f64, [baseline, canary]: [Pods; 2]) {
        let (settings, worker) = (&*self.release.settings, self.worker);
        let warm_up = settings.warm_up().as_secs_f64();
        self.pending.retain_mut(|Pending { at, replica, exchange, reply: (outcome, took) }| {
            let (counters, time) =
                (&self.counters[*replica], Duration::from_secs_f64(took.min(now - *at).max(0.0)));
            counters.waited(worker, exchange, time);
            match *outcome {
                _ if *at + *took > now => return true,
                None => counters.given_up(worker, exchange, time),
                Some(outcome) => {
                    let is_canary = exchange.side == Side::Canary;
                    self.first_answer =
                        self.first_answer.min(if is_canary { *at + *took } else { f64::INFINITY });
                    if is_canary && *at - self.first_answer < warm_up {
                        exchange.forgive_slowness();
                    }
                    counters.answered(worker, exchange, time, outcome);
                    counters.end(worker, exchange, outcome);
                }
            }
            false
        });
        let State { run, epoch, .. } = *self.machine.state();
        let report = |counters: &RunCounters| {
            let sample = counters.take();
            counters.set_limits(settings, now - self.first_answer < warm_up);
            if self.ticks.is_multiple_of(MUTED_FOR) {
                counters.unmute();
            }
            (String::new(), Some(Report { run, epoch, sample }))
        };
        let replicas = self.counters.iter().map(report).collect();
        self.ticks += 1;
        self.machine.tick(settings, &Facts { baseline, canary, replicas, ..Facts::default() });
    }
}
