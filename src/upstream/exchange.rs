//! One attempt: one request to one endpoint, up to the head of its answer.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use http::Response;
use http_body::Body;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout};

use super::carrier::Carrier;
use super::early::Early;
use super::http1::{self, Link, Sent};
use super::pool::Lease;
use super::upload::Party;
use super::{BackendStats, Cause, Download, Failure, Outbound, socket};
use crate::alarm::Alarm;

pub(super) struct Attempt<'a> {
    pub(super) request: &'a Outbound,
    pub(super) lease: &'a Lease,
    pub(super) stats: &'a BackendStats,
    /// Whether a pooled connection may carry it, and afterwards whether one did.
    pub(super) reuse: bool,
}

/// The head of an answer, and what its body arrives on.
pub(super) struct Answer(Response<Incoming>, Carrier);

impl Attempt<'_> {
    pub(super) async fn run(&mut self) -> Result<Answer, Failure> {
        loop {
            let pooled = if self.reuse { self.lease.take() } else { None };
            self.reuse = pooled.is_some();
            let mut link = match pooled {
                Some(link) => link,
                // Boxed, so that every request's future does not carry the room for it.
                None => Box::pin(self.connect()).await?,
            };
            let body = self.request.upload.start(self.request.method.is_idempotent());
            let sent = pin!(link.send(http1::request(self.request, body)));
            let mut carrier = Carrier::Inline(link);
            match self.wait(sent, &mut carrier).await? {
                Ok(response) => return Ok(Answer(response, carrier)),
                Err(error) if error.message().is_none() => return Err(error.into_error().into()),
                // The connection had closed while it was idle, and nothing was written to it.
                Err(_) if self.reuse => {}
                Err(error) => return Err(Failure::caused_by(Cause::ConnectFailed, error.error())),
            }
        }
    }

    async fn connect(&self) -> Result<Box<Link>, Failure> {
        let limit = self.request.waits.connect;
        let stream =
            timeout(limit, socket::connect(&self.lease.endpoint)).await.map_err(|_| {
                Failure::new(Cause::ConnectTimeout, format!("no connection within {limit:?}"))
            })??;
        self.stats.connections_opened.increment();
        Link::handshake(stream).await
    }

    fn wait(
        &self,
        mut sent: Pin<&mut impl Future<Output = Sent>>,
        carrier: &mut Carrier,
    ) -> impl Future<Output = Result<Sent, Failure>> {
        let started = Instant::now();
        poll_fn(move |cx| {
            carrier.poll(cx, |cx, alarm| match sent.as_mut().poll(cx) {
                Poll::Ready(outcome) => Poll::Ready(Ok(outcome)),
                Poll::Pending => self.poll_timeout(started, alarm, cx).map(Err),
            })
        })
    }

    /// The wait for the answer starts when the upload ends. Until then the upload must move.
    fn poll_timeout(
        &self,
        started: Instant,
        alarm: &mut Alarm,
        cx: &mut Context<'_>,
    ) -> Poll<Failure> {
        let waits = &self.request.waits;
        let upload = self.request.upload.progress(cx);
        let (cause, limit, what) = match upload.and_then(|upload| upload.waiting_for) {
            None => (Cause::ResponseTimeout, waits.response, "no answer"),
            Some(Party::Backend) => {
                (Cause::BackendStalled, waits.stall, "the backend read nothing")
            }
            Some(Party::Client) => (Cause::ClientStalled, waits.stall, "the client sent nothing"),
        };
        ready!(alarm.poll_until(upload.map_or(started, |upload| upload.at) + limit, cx));
        Poll::Ready(Failure::new(cause, format!("{what} for {limit:?}")))
    }
}

impl Answer {
    pub(super) fn into_response(self, request: &Outbound, lease: Lease) -> Response<Download> {
        let Self(response, mut carrier) = self;
        let Outbound { upload, waits, .. } = request;
        let sized = response.body().size_hint().exact().is_some();
        let patience = if sized { waits.stall } else { waits.stream_idle };
        let early = upload.is_unfinished().then(|| {
            Early::spawn(
                carrier.take_link(),
                lease.pool(),
                upload.clone(),
                waits.stall,
                response.status(),
            )
        });
        response.map(|body| Download { body, carrier, lease, early, patience, waiting_since: None })
    }
}
