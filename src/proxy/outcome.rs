//! Tells the judge of a rollout what became of one request.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName, Method, Response, StatusCode};
use http_body::Body;
use tokio::time::Instant;

use super::cache::names::is_named_by_content;
use super::inbound::Inbound;
use crate::alarm::Alarm;
use crate::model::Rollout;
use crate::rollout::{Exchange, Outcome, RunCounters, is_ignored};
use crate::split::{Choice, Part, RequestView, Side};
use crate::table::Plan;
use crate::telemetry::{Reason, WorkerId};
use crate::upstream::Download;

const MOST_SPARE_ALARMS: usize = 1024;
/// Applications for browsers say 401 and 500 by a redirect to a page with one of these names.
const SIGN_IN: [&str; 8] =
    ["login", "logon", "signin", "sign_in", "sign-in", "auth", "authorize", "sso"];
const ERROR_PAGE: [&str; 3] = ["error", "oops", "maintenance"];
static GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// It does nothing for a request that takes part in no rollout.
#[derive(Default)]
pub(super) struct OutcomeRecorder {
    /// A route's rollout and a workload's, each by the index of its division.
    watched: [Option<(u8, Exchange)>; 2],
    /// `None` while the backend has done nothing to be judged by.
    outcome: Option<Outcome>,
    /// The answer is a 200 that should have a body.
    needs_body: bool,
    /// How long the answer's head took, while its body is still being timed.
    head_took: Option<Duration>,
}

/// One worker's alarms. A used one is still registered, and so costs next to nothing to use again.
#[derive(Default)]
pub(super) struct Alarms(RefCell<Vec<Alarm>>);

impl OutcomeRecorder {
    pub(super) fn is_watching(&self) -> bool {
        self.watched.iter().any(Option::is_some)
    }

    /// Whether the time that the answer takes matters.
    pub(super) fn is_timing(&self) -> bool {
        self.watched.iter().any(|slot| slot.as_ref().is_some_and(|(_, it)| it.is_in_detail()))
    }

    /// Follows the request to this choice. A side that it leaves has failed it.
    #[inline]
    pub(super) fn follow(
        &mut self,
        plan: &Plan,
        choice: &Choice,
        worker: WorkerId,
        request: (&Inbound, RequestView),
    ) {
        if !plan.counters.is_empty() {
            self.move_to(plan, choice, worker, request);
        }
    }

    fn move_to(
        &mut self,
        plan: &Plan,
        choice: &Choice,
        worker: WorkerId,
        (request, view): (&Inbound, RequestView),
    ) {
        let (method, path) = (&request.method, request.path());
        for (slot, part) in self.watched.iter_mut().zip(&choice.parts) {
            if let Some((division, exchange)) = *slot {
                if *part == Some(Part { division, side: exchange.side }) {
                    continue;
                }
                judged(plan, division)
                    .inspect(|(it, _)| it.end(worker, &exchange, Outcome::Failed));
                *slot = None;
            }
            if let Some(Part { division, side }) = *part
                && let Some((counters, settings)) = judged(plan, division)
                && !is_ignored(settings, method, path, &view)
            {
                *slot = Some((
                    division,
                    counters.begin(worker, side, choice.sticky_key(), method, path),
                ));
            }
        }
    }

    /// A plain loop, since iterator adapters here showed in the profile of a request.
    #[inline]
    fn each(&mut self, plan: &Plan, mut visit: impl FnMut(&RunCounters, &mut Exchange)) {
        for slot in &mut self.watched {
            if let Some((division, exchange)) = slot
                && let Some((counters, _)) = judged(plan, *division)
            {
                visit(counters, exchange);
            }
        }
    }

    /// After how long without an answer the request next counts as slow.
    fn due_after(&mut self, plan: &Plan) -> Option<Duration> {
        let mut first = None;
        self.each(plan, |counters, it| {
            first = counters.due_after(it).into_iter().chain(first).min()
        });
        first.map(|it| Duration::from_millis(it.into()))
    }

    /// Awaits the head of the answer. A request that hangs is counted as slow while it still does.
    pub(super) async fn time<T>(
        &mut self,
        plan: &Plan,
        (worker, alarms): (WorkerId, &Alarms),
        started: Instant,
        mut answer: Pin<&mut impl Future<Output = T>>,
    ) -> T {
        let mut alarm = alarms.0.borrow_mut().pop().unwrap_or_default();
        let outcome = poll_fn(|cx| {
            let outcome = answer.as_mut().poll(cx);
            while outcome.is_pending()
                && let Some(limit) = self.due_after(plan)
                && alarm.poll_until(started + limit, cx).is_ready()
            {
                self.each(plan, |counters, it| counters.waited(worker, it, limit));
            }
            outcome
        });
        let outcome = outcome.await;
        let mut spare = alarms.0.borrow_mut();
        if spare.len() < MOST_SPARE_ALARMS {
            spare.push(alarm);
        }
        outcome
    }

    /// The head of the answer has come.
    pub(super) fn answered(
        &mut self,
        plan: &Plan,
        worker: WorkerId,
        request: &Inbound,
        response: &Response<Download>,
        started: Instant,
    ) {
        let took = self.is_timing().then(|| started.elapsed());
        let (status, path) = (response.status(), request.path());
        let outcome = outcome_of(request, response);
        for slot in &mut self.watched {
            let Some((division, exchange)) = slot else { continue };
            let Some((counters, settings)) = judged(plan, *division) else { continue };
            if exchange.side == Side::Canary {
                let age = response.body().note_canary().answering_for();
                if age.saturating_sub(took.unwrap_or_default()) < settings.warm_up() {
                    exchange.forgive_slowness();
                }
                // A page that the baseline served asks for the baseline's own bundle.
                if status == StatusCode::NOT_FOUND
                    && counters.has_served_file(path)
                    && is_named_by_content(path)
                {
                    *slot = None;
                }
            } else if outcome == Outcome::Served {
                counters.served_file(path);
            }
        }
        match took {
            Some(took) if is_stream(request, response) => {
                self.each(plan, |counters, it| counters.answered(worker, it, took, outcome));
            }
            took => self.head_took = took,
        }
        self.outcome = Some(outcome);
        self.needs_body = status == StatusCode::OK
            && !request.is_grpc
            && !matches!(request.method, Method::HEAD | Method::OPTIONS);
        if request.is_grpc {
            self.read_grpc_status(response.headers());
        }
    }

    /// The codes that are the server's doing are those that OpenTelemetry's conventions list.
    pub(super) fn read_grpc_status(&mut self, fields: &HeaderMap) {
        match fields.get(&GRPC_STATUS).map(|code| code.as_bytes()) {
            None | Some(b"0" | b"1") => {}
            Some(b"2" | b"4" | b"12" | b"13" | b"14" | b"15") => {
                self.outcome = Some(Outcome::Failed)
            }
            Some(_) if self.outcome == Some(Outcome::Served) => {
                self.outcome = Some(Outcome::Refused(None))
            }
            Some(_) => {}
        }
    }

    pub(super) fn failed(&mut self, reason: Reason) {
        if matches!(reason.status().as_u16(), 502 | 504) || reason == Reason::NoEndpoint {
            self.outcome = Some(Outcome::Failed);
        }
    }

    /// Whether [`Self::body_waited`] needs to be called.
    pub(super) fn is_timing_body(&self) -> bool {
        self.head_took.is_some()
    }

    /// The backend has kept the body waiting this long so far.
    pub(super) fn body_waited(&mut self, plan: &Plan, worker: WorkerId, time: Duration) {
        if let Some(head) = self.head_took {
            self.each(plan, |counters, it| counters.waited(worker, it, head + time));
        }
    }

    /// The body has ended or been given up, after this many bytes.
    pub(super) fn body_ended(
        &mut self,
        plan: &Plan,
        worker: WorkerId,
        body: &Download,
        bytes: u64,
    ) {
        let is_whole = body.is_end_stream();
        let mut is_abandoned = false;
        if let Some(silence) = body.silent_for().filter(|_| !is_whole) {
            self.each(plan, |counters, it| is_abandoned |= counters.is_too_long(it, silence));
        }
        // An answer with no stated length may be a stream, so one that stops is no error, and is
        // only held against the baseline's.
        if is_abandoned && body.size_hint().exact().is_some() {
            self.outcome = Some(Outcome::Failed);
        } else if (is_abandoned || is_whole && bytes == 0)
            && self.needs_body
            && self.outcome == Some(Outcome::Served)
        {
            self.outcome = Some(Outcome::Empty);
        }
        if let Some((head, outcome)) = self.head_took.take().zip(self.outcome) {
            let took = head + body.waited();
            self.each(plan, |counters, it| counters.answered(worker, it, took, outcome));
        }
    }

    pub(super) fn end(&mut self, plan: &Plan, worker: WorkerId, took: Duration) {
        let outcome = self.outcome;
        self.each(plan, |counters, exchange| match outcome {
            Some(outcome) => counters.end(worker, exchange, outcome),
            None => counters.given_up(worker, exchange, took),
        });
    }
}

/// As far as the head of the answer tells.
fn outcome_of(request: &Inbound, response: &Response<Download>) -> Outcome {
    let status = response.status();
    match Outcome::of(status) {
        // A retry hid a failure from the client.
        _ if response.body().stumbled => Outcome::Failed,
        Outcome::Redirected if leads_to(response.headers(), &SIGN_IN) => {
            Outcome::Refused(Some(status))
        }
        Outcome::Redirected if leads_to(response.headers(), &ERROR_PAGE) => Outcome::Failed,
        _ if status == StatusCode::NO_CONTENT && request.method == Method::GET => Outcome::Empty,
        outcome => outcome,
    }
}

/// Whether one of these words is a part of the host or the path in `Location`.
fn leads_to(headers: &HeaderMap, words: &[&str]) -> bool {
    let location = headers.get(LOCATION).and_then(|it| it.to_str().ok()?.split('?').next());
    let mut parts = location.unwrap_or_default().split(['/', '.', '#']);
    parts.any(|part| words.iter().any(|word| part.eq_ignore_ascii_case(word)))
}

/// Whether the body may last as long as the client likes, so that only the head can be timed.
fn is_stream(request: &Inbound, response: &Response<Download>) -> bool {
    const TYPES: [&[u8]; 2] = [b"text/event-stream", b"multipart/x-mixed-replace"];
    let has_such_a_type = || {
        let own = response.headers().get(CONTENT_TYPE).map_or(&[][..], |it| it.as_bytes());
        TYPES.iter().any(|it| own.get(..it.len()).is_some_and(|own| own.eq_ignore_ascii_case(it)))
    };
    request.is_grpc
        || response.status() == StatusCode::SWITCHING_PROTOCOLS
        || response.body().is_early()
        || response.body().size_hint().exact().is_none() && has_such_a_type()
}

fn judged(plan: &Plan, division: u8) -> Option<(&RunCounters, &Rollout)> {
    let (counters, settings) = plan.counters.get(usize::from(division))?.as_ref()?;
    Some((counters, settings))
}
