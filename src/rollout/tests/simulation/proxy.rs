//! The machine, and replicas that count requests as the proxy does, in virtual seconds.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use http::{HeaderMap, Method};

use crate::model::Release;
use crate::rollout::tests::rig::release;
use crate::rollout::{
    Exchange, Facts, MUTED_FOR, Machine, Outcome, Pods, Report, RunCounters, Side, State,
    Substance, is_ignored,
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
    /// Whether the baseline would fail it, if it stood in for the canary.
    pub(super) fails_on_baseline: bool,
    /// Of the answer that it gets.
    pub(super) substance: Substance,
}

/// What becomes of a request, and after how many seconds. With `None` its client gives up then.
pub(super) type Reply = (Option<Outcome>, f64);

struct Pending {
    at: f64,
    replica: usize,
    exchange: Exchange,
    reply: Reply,
    substance: Substance,
    /// Whether its rescue would fail. `None` if it cannot be rescued.
    rescue_fails: Option<bool>,
}

pub(super) struct Proxy {
    pub(super) machine: Machine,
    release: Release,
    pub(super) assigner: Assigner,
    pub(super) cohort: Cohort,
    counters: Vec<RunCounters>,
    worker: WorkerId,
    /// By when they end, in microseconds, and then by their number.
    pending: BTreeMap<(u64, u64), Pending>,
    requests: u64,
    start: Instant,
    last_tick: f64,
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
        let counters = Vec::from_iter((0..replicas).map(|_| RunCounters::new(machine.state().run)));
        counters.iter().zip(0..).for_each(|(counters, turn)| counters.set_turn(turn));
        Self {
            cohort: assigner.cohort(&release.id),
            counters,
            worker: WorkerId::all(1).next().unwrap(),
            pending: BTreeMap::new(),
            requests: 0,
            start: Instant::now(),
            last_tick: 0.0,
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

    /// Returns false if the request was held back from the canary.
    pub(super) fn serve(&mut self, request: &Request, reply: Reply) -> bool {
        let Request {
            at,
            replica,
            user,
            side,
            method,
            path,
            headers,
            fails_on_baseline,
            substance,
        } = *request;
        self.end_requests(at.min(self.last_tick + 1.0));
        let (counters, now) = (&self.counters[replica], self.instant(at));
        let view = RequestView { headers, query: None, client: Ipv4Addr::LOCALHOST.into() };
        if !is_ignored(&self.release.settings, method, path, &view) {
            if side == Side::Canary && counters.holds_back(self.worker, user, method.is_safe(), now)
            {
                counters.stood_in(self.worker, fails_on_baseline, now);
                return false;
            }
            let exchange = counters.begin(self.worker, side, user, method, path);
            let rescue_fails =
                (side == Side::Canary && method.is_safe()).then_some(fails_on_baseline);
            self.requests += 1;
            let end = (((at + reply.1) * 1e6) as u64, self.requests);
            self.pending
                .insert(end, Pending { at, replica, exchange, reply, substance, rescue_fails });
        }
        true
    }

    fn instant(&self, seconds: f64) -> Instant {
        self.start + Duration::from_secs_f64(seconds)
    }

    fn end_requests(&mut self, until: f64) {
        while let Some(first) =
            self.pending.first_entry().filter(|it| it.key().0 as f64 <= until * 1e6)
        {
            let Pending {
                at,
                replica,
                mut exchange,
                reply: (outcome, took),
                substance,
                rescue_fails,
            } = first.remove();
            let (counters, settings, worker) =
                (&self.counters[replica], &self.release.settings, self.worker);
            let (time, now) = (Duration::from_secs_f64(took), self.instant(at + took));
            counters.waited(worker, &mut exchange, time, now);
            if let Some(outcome) = outcome {
                if exchange.side == Side::Canary {
                    self.first_answer = self.first_answer.min(at + took);
                    if at - self.first_answer < settings.warm_up().as_secs_f64() {
                        exchange.forgive_slowness();
                    }
                }
                counters.answered(worker, &mut exchange, time, outcome, substance);
            }
            let ending = outcome.or_else(|| counters.given_up(worker, &mut exchange, time, now));
            if ending.is_some_and(|ending| counters.end(worker, &exchange, ending, now))
                && let Some((cause, why)) = counters.verdict(settings, now)
            {
                self.machine.adopt_rollback(&self.machine.state().convicted(cause, &why, 0));
            }
            if let Some(fails) =
                rescue_fails.filter(|_| outcome == Some(Outcome::Failed) && counters.may_rescue())
            {
                counters.stood_in(worker, fails, now);
            }
        }
    }

    /// Lets the requests run until `now`, and then has the machine judge them.
    pub(super) fn tick(&mut self, now: f64, [baseline, canary]: [Pods; 2]) {
        self.end_requests(now);
        self.last_tick = now;
        let (settings, instant) = (&*self.release.settings, self.instant(now));
        let warm_up = settings.warm_up().as_secs_f64();
        for Pending { at, replica, exchange, .. } in self.pending.values_mut() {
            let time = Duration::from_secs_f64((now - *at).max(0.0));
            self.counters[*replica].waited(self.worker, exchange, time, instant);
        }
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
        self.machine.rise();
        if self.machine.state().epoch != epoch && self.machine.state().is_comparing() {
            self.counters.iter().for_each(RunCounters::unmute);
        }
    }
}
