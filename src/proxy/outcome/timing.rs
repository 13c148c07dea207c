//! Counts a request as slow while it still waits, so that a hang shows before any client gives up.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::OutcomeRecorder;
use crate::alarm::Alarm;
use crate::proxy::worker::Worker;
use crate::table::Plan;
use crate::telemetry::{Reason, WorkerId};
use crate::upstream::Failure;

const MOST_SPARE_ALARMS: usize = 1024;
/// How often a request that hangs on a canary looks whether that still answers anybody.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// One worker's alarms. A used one is still registered, and so costs next to nothing to use again.
#[derive(Default)]
pub(in crate::proxy) struct Alarms(RefCell<Vec<Alarm>>);

impl OutcomeRecorder {
    /// After how long without an answer the request next counts as slow.
    fn due_after(&mut self, plan: &Plan) -> Option<Duration> {
        let mut first = None;
        self.each(plan, |counters, it| {
            first = counters.due_after(it).into_iter().chain(first).min()
        });
        first.map(|it| Duration::from_millis(it.into()))
    }

    /// Awaits the head of the answer. A request that `can_leave` stops waiting for a canary that answers nobody.
    pub(in crate::proxy) async fn time<T>(
        &mut self,
        plan: &Plan,
        worker: &Worker,
        started: Instant,
        can_leave: impl Fn() -> bool,
        mut answer: Pin<&mut impl Future<Output = Result<T, Failure>>>,
    ) -> Result<T, Failure> {
        let mut alarm = worker.alarms.0.borrow_mut().pop().unwrap_or_default();
        let mut next_look = None;
        let outcome = poll_fn(|cx| {
            if let Poll::Ready(outcome) = answer.as_mut().poll(cx) {
                return Poll::Ready(outcome);
            }
            while let Some(limit) = self.due_after(plan) {
                ready!(alarm.poll_until(started + limit, cx));
                let now = Instant::now();
                self.each(plan, |counters, it| {
                    counters.waited(worker.id, it, limit, now.into_std())
                });
                let hangs = self.watched.iter().flatten().any(|(_, it)| it.hangs_on_canary());
                next_look = Some(now).filter(|_| hangs);
            }
            while let Some(at) = next_look.filter(|_| can_leave()) {
                ready!(alarm.poll_until(at, cx));
                let (now, mut is_hopeless) = (Instant::now(), false);
                self.each(plan, |counters, _| is_hopeless |= counters.is_hopeless(now.into_std()));
                if is_hopeless {
                    return Poll::Ready(Err(Failure::new(
                        Reason::ResponseTimeout,
                        "the canary answers nobody",
                    )));
                }
                next_look = Some(now + LOOK_EVERY);
            }
            Poll::Pending
        });
        let outcome = outcome.await;
        let mut spare = worker.alarms.0.borrow_mut();
        if spare.len() < MOST_SPARE_ALARMS {
            spare.push(alarm);
        }
        outcome
    }

    /// Whether [`Self::body_waited`] needs to be called.
    pub(in crate::proxy) fn is_timing_body(&self) -> bool {
        self.head.is_some()
    }

    /// The backend has kept the body waiting this long so far. The task is woken at the next limit.
    pub(in crate::proxy) fn body_waited(
        &mut self,
        cx: &mut Context<'_>,
        plan: &Plan,
        worker: WorkerId,
        time: Duration,
    ) {
        let (Some((head, _)), now) = (self.head, Instant::now()) else { return };
        self.each(plan, |counters, it| counters.waited(worker, it, head + time, now.into_std()));
        if let Some(limit) = self.due_after(plan)
            && self
                .alarm
                .get_or_insert_default()
                .poll_until(now + limit.saturating_sub(head + time), cx)
                .is_ready()
        {
            cx.waker().wake_by_ref();
        }
    }
}
