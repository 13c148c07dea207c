//! A shop's traffic: users of unequal weight, a mix of paths, latencies with a long tail, and
//! failures that come in bursts.

use std::collections::HashSet;

use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::kinds::{Extra, Kind};
use crate::model::Percent;
use crate::rollout::tests::rig::UP;
use crate::rollout::tests::simulation::proxy::{Proxy, Request};
use crate::rollout::{Outcome, Side, Stage, Substance};
use crate::testing::Dice;

/// Here this status stands for a redirect to the page for signing in.
pub(super) const SIGN_IN: u16 = 303;
const REPLICAS: usize = 2;
/// After this many seconds without an answer, a client gives up.
const PATIENCE: f64 = 30.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Page {
    Home,
    Product,
    Asset,
    Search,
    Account,
    Cart,
    Report,
    Pay,
    Coupon,
    Refund,
    /// A scanner's guess.
    Unknown,
    Probe,
}

/// Each page's percentage of the requests, method, path and median latency in seconds.
static PAGES: [(Page, f64, Method, &str, f64); 10] = [
    (Page::Home, 20.0, Method::GET, "/", 0.12),
    (Page::Product, 31.6, Method::GET, "/products/4711", 0.12),
    (Page::Asset, 15.0, Method::GET, "/assets/logo.svg", 0.01),
    (Page::Search, 10.0, Method::GET, "/search", 0.2),
    (Page::Account, 15.0, Method::GET, "/account", 0.1),
    (Page::Cart, 5.0, Method::POST, "/cart", 0.15),
    (Page::Report, 2.0, Method::GET, "/report", 1.0),
    (Page::Pay, 1.0, Method::POST, "/pay/4711", 0.3),
    (Page::Coupon, 0.3, Method::POST, "/coupon", 0.1),
    (Page::Refund, 0.1, Method::POST, "/refund", 0.3),
];

/// One request, as a kind of release sees it.
pub(super) struct Visit<'a> {
    pub(super) page: Page,
    /// Seconds since the canary was ready.
    pub(super) now: f64,
    /// Seconds since the canary's first request.
    pub(super) age: f64,
    /// The canary's share, from 0 to 1.
    pub(super) weight: f64,
    /// A number from 0 to 1 that stays with the user.
    pub(super) user: f64,
    /// The user has already had a worse answer from the canary.
    pub(super) is_hurt: bool,
    pub(super) dice: &'a mut Dice,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) is_empty: bool,
    /// It comes from a catch-all.
    pub(super) is_front_page: bool,
    pub(super) takes: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Ending {
    pub(super) stage: Stage,
    /// Since the canary began to differ.
    pub(super) seconds: f64,
    /// The users who got another answer than the baseline would have given.
    pub(super) users_hurt: usize,
    pub(super) was_promoted: bool,
    /// The baseline got traffic again during the bake.
    pub(super) was_compared: bool,
}

struct Shop<'a> {
    kind: &'a Kind,
    proxy: Proxy,
    dice: Dice,
    salt: u64,
    /// For each side, the start and the end of its present or next burst of failures.
    bursts: [(f64, f64); 2],
    first_request: f64,
    /// When the canary begins to differ.
    changed_from: f64,
    hurt: HashSet<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Course {
    ToVerdict,
    ThroughBake,
    /// The canary is like the baseline until a minute after its promotion.
    ChangingInBake,
}

pub(super) fn run(kind: &Kind, course: Course, rate: f64, seed: u64) -> Ending {
    let mut dice =
        Dice(xxhash_rust::xxh3::xxh3_64(format!("{} {rate} {seed}", kind.name).as_bytes()));
    let (proxy, salt) = (Proxy::new("", REPLICAS, dice.bits() as u32), dice.bits());
    let (bursts, hurt) = Default::default();
    let changed_from = if course == Course::ChangingInBake { f64::INFINITY } else { 0.0 };
    let mut shop =
        Shop { kind, proxy, dice, salt, bursts, first_request: f64::INFINITY, changed_from, hurt };
    // A visit is one to three requests. The user of rank `r` makes visits in proportion to 1/(r + 5).
    let (population, mut next) =
        (kind.users.map_or(1000.0 * rate.max(1.0), |users| users + 5.0), shop.dice.gap(2.0 / rate));
    let (mut now, mut was_promoted, mut was_compared) = (0.0, false, false);
    loop {
        shop.proxy.tick(now, [UP; 2]);
        let state = shop.proxy.machine.state();
        let stage = state.stage;
        if stage == Stage::Promoted {
            shop.changed_from = shop.changed_from.min(now + 60.0);
            was_promoted = true;
            was_compared |= state.weight() < Percent::ALL;
        }
        if !state.is_judged() || course == Course::ToVerdict && !stage.is_open() {
            let seconds = now - shop.changed_from;
            return Ending {
                stage,
                seconds,
                users_hurt: shop.hurt.len(),
                was_promoted,
                was_compared,
            };
        }
        while next < now + 1.0 {
            let user = (5.0 * libm::pow(population / 5.0, shop.dice.fraction())) as u64;
            for nth in 0..=shop.dice.below(3) {
                let mut left = shop.dice.fraction() * 100.0;
                let (page, _, method, path, median) = PAGES
                    .iter()
                    .find(|page| {
                        left -= page.1;
                        left < 0.0
                    })
                    .unwrap_or(&PAGES[0]);
                shop.serve(
                    next + nth as f64 * 0.3,
                    user,
                    (*page, method, path, *median),
                    &HeaderMap::new(),
                );
            }
            next += shop.dice.gap(2.0 / rate);
        }
        shop.serve_others(now, rate);
        now += 1.0;
    }
}

impl Shop<'_> {
    /// Serves one second of the clients that are no customers.
    fn serve_others(&mut self, now: f64, rate: f64) {
        let no_headers = HeaderMap::new();
        match self.kind.extra {
            Extra::None => {}
            Extra::HealthChecker => {
                let agent = HeaderMap::from_iter([(
                    USER_AGENT,
                    HeaderValue::from_static("kube-probe/1.31"),
                )]);
                let newcomer = self.dice.bits();
                self.serve(now, newcomer, (Page::Probe, &Method::GET, "/", 0.001), &agent);
            }
            // Three keep their key, and one is new with each request.
            Extra::Scanners => {
                for _ in 0..self.dice.round(0.2 * rate + 0.5) {
                    let word = String::from_iter(
                        (0..6).map(|_| char::from(b'a' + self.dice.below(26) as u8)),
                    );
                    let scanner = [1, 2, 3, self.dice.bits()][self.dice.below(4)];
                    self.serve(
                        now,
                        scanner,
                        (Page::Unknown, &Method::GET, &format!("/{word}.php"), 0.005),
                        &no_headers,
                    );
                }
            }
            Extra::BrokenUser => {
                let is_early = |user: &u64| self.proxy.cohort.includes(self.key(*user), 500);
                let user = (1 << 40..).find(is_early).unwrap();
                for _ in 0..self.dice.round(0.02 * rate + 0.5) {
                    self.serve(
                        now,
                        user,
                        (Page::Unknown, &Method::GET, "/account", 0.1),
                        &no_headers,
                    );
                }
            }
            Extra::Poller => {
                for _ in 0..self.dice.round(rate) {
                    self.serve(now, 1, (Page::Probe, &Method::GET, "/", 0.001), &no_headers);
                }
            }
        }
    }

    fn key(&self, user: u64) -> crate::split::Key {
        self.proxy.assigner.key(&(user ^ self.salt).to_le_bytes())
    }

    /// Each side fails 30% of its requests for up to two seconds, about every `burst_gap`.
    fn is_in_burst(&mut self, side: Side, at: f64) -> bool {
        let (start, end) = &mut self.bursts[side as usize];
        while *end <= at {
            *start = *end + self.dice.gap(self.kind.burst_gap);
            *end = *start + 0.2 + 1.8 * self.dice.fraction();
        }
        *start <= at
    }

    fn serve(
        &mut self,
        at: f64,
        user: u64,
        (page, method, path, median): (Page, &Method, &str, f64),
        headers: &HeaderMap,
    ) {
        let key = self.key(user);
        let side = self.proxy.side_of(key);
        let errors = if self.is_in_burst(side, at) { 0.3 } else { 0.001 };
        let status = match page {
            _ if self.dice.chance(errors) => 500,
            Page::Unknown => 404,
            Page::Product if self.dice.chance(0.03) => 404,
            Page::Account if self.dice.chance(0.1) => SIGN_IN,
            _ => 200,
        };
        let stall = if self.dice.chance(0.002) { 10.0 } else { 1.0 };
        let mut answer = Answer {
            status,
            is_empty: false,
            is_front_page: false,
            takes: median * self.dice.spread(0.5) * stall,
        };

        self.first_request =
            self.first_request.min(if side == Side::Canary { at } else { f64::INFINITY });
        let (age, weight) = (at - self.first_request, self.proxy.machine.state().weight().ratio());
        let own = Dice(user ^ !self.salt).fraction();
        let mut visit = Visit {
            page,
            now: at,
            age,
            weight,
            user: own,
            is_hurt: self.hurt.contains(&user),
            dice: &mut self.dice,
        };
        (self.kind.both)(&mut visit, &mut answer);
        let of_baseline = answer;
        let mut on_baseline = answer;
        (self.kind.baseline)(&mut visit, &mut on_baseline);
        match side {
            Side::Baseline => answer = on_baseline,
            Side::Canary if at >= self.changed_from => (self.kind.canary)(&mut visit, &mut answer),
            Side::Canary => {}
        }
        // The canary's own bursts do not reach the baseline.
        let fails_on_baseline = side == Side::Canary
            && (on_baseline.status >= 500 && status < 500
                || self.is_in_burst(Side::Baseline, at) && self.dice.chance(0.3));

        let outcome = match answer {
            Answer { status: 200, is_empty: true, .. } => Outcome::Empty,
            Answer { status: SIGN_IN, .. } => Outcome::Refused(Some(StatusCode::SEE_OTHER)),
            Answer { status, .. } => Outcome::of(StatusCode::from_u16(status).unwrap()),
        };
        let reply = ((answer.takes < PATIENCE).then_some(outcome), answer.takes.min(PATIENCE));
        let replica = self.dice.below(REPLICAS);
        let request = Request {
            at,
            replica,
            user: Some(key),
            side,
            method,
            path,
            headers,
            fails_on_baseline,
            substance: if answer.is_front_page { Substance::StrayPage } else { Substance::Content },
        };
        let is_rescued = method.is_safe() && reply.0 == Some(Outcome::Failed) && !fails_on_baseline;
        if self.proxy.serve(&request, reply)
            && side == Side::Canary
            && answer != of_baseline
            && !is_rescued
        {
            self.hurt.insert(user);
        }
    }
}
