//! Hands a TLS connection to a backend without ending it. Only the server name is read.
//!
//! Nothing here depends on the port that it came in by. It counts as one request of its route,
//! which is over once the backend has been reached, as the request that opens a WebSocket is.

mod hello;

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use tokio::io::copy_bidirectional_with_sizes;
use tokio::time::Instant;
use tokio_util::io::InspectReader;

pub(super) use self::hello::server_name;
use super::admission;
use super::rewind::Rewind;
use super::tunnel::BUFFER;
use super::worker::Worker;
use crate::alarm::Alarm;
use crate::model::Settings;
use crate::net::Tcp;
use crate::split::{Choice, RequestView};
use crate::table::Plan;
use crate::telemetry::Reason;
use crate::upstream::{Failure, RawConnection};

pub(super) struct Passthrough {
    /// Its ClientHello is still to be read.
    pub(super) stream: Rewind<Tcp>,
    pub(super) client: IpAddr,
    pub(super) server_name: String,
    pub(super) plan: Arc<Plan>,
    pub(super) settings: Arc<Settings>,
    pub(super) over_limit: bool,
}

type Outcome = Result<RawConnection, Failure>;

impl Passthrough {
    /// A client that cannot be served is hung up on, since no answer can be encrypted for it.
    pub(super) async fn run(mut self: Box<Self>, worker: &Worker) {
        let waits = self.plan.policy.timeouts.resolve(&self.settings.timeouts, false);
        let (started, mut choice) = (Instant::now(), None);
        let outcome = self.connect(worker, waits.connect, &mut choice).await;
        self.record(worker, choice.as_ref(), &outcome, started.elapsed());
        let (Ok(mut backend), Some(choice)) = (outcome, choice) else { return };

        let variant = &self.plan.variants[choice.variant];
        let series = (variant.share > 0.0).then(|| variant.series.clone());
        let withdrawn = async {
            match &series {
                Some(series) => series.withdrawn().await,
                None => pending().await,
            }
        };
        worker.traffic().tunnels_open.increment();
        tokio::select! {
            () = carry(&mut self.stream, &mut backend.tcp, waits.stream_idle) => {}
            () = withdrawn => {}
        }
        worker.traffic().tunnels_open.decrement();
    }

    /// Leaves the last variant that it tried in `chosen`.
    async fn connect(
        &self,
        worker: &Worker,
        patience: Duration,
        chosen: &mut Option<Choice>,
    ) -> Outcome {
        let Self { plan, client, settings, .. } = self;
        let refusal = |reason: Reason| Failure::new(reason, reason.text().trim_end());
        if self.over_limit {
            return Err(refusal(Reason::TooManyConnections));
        }
        if plan.policy.guards.as_ref().is_some_and(|it| !it.lists(*client)) {
            return Err(refusal(Reason::Forbidden));
        }
        let view = RequestView { headers: &HeaderMap::new(), query: None, client: *client };
        let mut choice = plan.choose(&view, None).ok_or_else(|| refusal(Reason::NoRoute))?;
        let mut others = plan.variants.len() - 1;
        loop {
            *chosen = Some(choice);
            let variant = &plan.variants[choice.variant];
            if variant.treatment.as_ref().is_some_and(|it| it.is_refused) {
                return Err(refusal(Reason::InvalidBackend));
            }
            if admission::crowds_out_others(worker, &settings.limits, &variant.backend) {
                return Err(refusal(Reason::TooManyConnections));
            }
            let outcome = worker.client.connect(&variant.backend, patience).await;
            let can_move = others > 0 && outcome.as_ref().is_err_and(Failure::never_left);
            match plan.fail_over(&choice).filter(|_| can_move) {
                Some(other) => (choice, others) = (other, others - 1),
                None => return outcome,
            }
        }
    }

    fn record(&self, worker: &Worker, choice: Option<&Choice>, outcome: &Outcome, took: Duration) {
        let (plan, failure) = (&*self.plan, outcome.as_ref().err());
        let status = failure.map_or(StatusCode::OK, |it| it.reason.status());
        let series =
            choice.map(|it| &plan.variants[it.variant].series).or(plan.own_series.as_ref());
        if let Some(series) = series {
            series.stats.count(worker.id, status.as_u16(), took);
        }
        let detour = choice.and_then(|choice| choice.instead_of);
        if let Some((left, detour)) = detour {
            plan.variants[left as usize].series.stats.count_detour(worker.id, detour);
        }

        let (route, variant) = (&*plan.route, series.map(|series| &*series.variant));
        let endpoint = outcome.as_ref().map_or_else(|it| it.endpoint, |it| Some(it.endpoint()));
        if let Some(failure) = failure {
            let errors = series.map_or(&worker.traffic().errors, |it| it.stats.errors(worker.id));
            errors.count(failure.reason);
            worker.log_failure(failure.reason, (Some(route), variant), Some(failure));
        }
        if self.settings.access_log {
            let why = detour.map(|(_, it)| it.label()).or(choice.map(|it| it.why.label()));
            worker.access_log.add(&[
                ("time", format!("{:.3}", jiff::Timestamp::now()).into()),
                ("client", self.client.to_string().into()),
                ("host", self.server_name.as_str().into()),
                ("protocol", "TLS".into()),
                ("status", status.as_u16().into()),
                ("duration_ms", (took.as_micros() as f64 / 1e3).into()),
                ("route", route.into()),
                ("variant", variant.into()),
                ("why", why.into()),
                ("endpoint", endpoint.map(|endpoint| endpoint.to_string()).into()),
                ("reason", failure.map(|it| it.reason.label()).into()),
            ]);
        }
    }
}

/// Returns once both sides have finished, one has failed, or nothing has moved for `idle`.
async fn carry(client: &mut Rewind<Tcp>, backend: &mut Tcp, idle: Duration) {
    let has_moved = Cell::new(false);
    let note = |_: &[u8]| has_moved.set(true);
    let (mut client, mut backend) =
        (InspectReader::new(client, note), InspectReader::new(backend, note));
    let mut copy = pin!(copy_bidirectional_with_sizes(&mut client, &mut backend, BUFFER, BUFFER));
    let (mut alarm, mut deadline) = (Alarm::default(), Instant::now() + idle);
    poll_fn(|cx| {
        if copy.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        if has_moved.take() {
            deadline = Instant::now() + idle;
        }
        alarm.poll_until(deadline, cx)
    })
    .await;
}
