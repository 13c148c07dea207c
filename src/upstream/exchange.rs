//! One attempt: one request to one endpoint, up to the head of its answer.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use http::{HeaderMap, Response};
use tokio::time::{Instant, timeout};

use super::early::Early;
use super::http1::Link;
use super::pool::Lease;
use super::upload::Party;
use super::{BackendStats, Cause, Download, Failure, Outbound, socket};
use crate::alarm::Alarm;

pub(super) struct Attempt<'a> {
    pub(super) request: &'a Outbound<'a>,
    pub(super) lease: &'a Lease,
    pub(super) stats: &'a BackendStats,
    pub(super) spare_headers: &'a Cell<HeaderMap>,
    /// Whether a pooled connection may carry it, and afterwards whether one did.
    pub(super) reuse: bool,
}

/// The head of an answer, and what its body arrives on.
pub(super) struct Answer(Response<()>, Box<Link>);

impl Attempt<'_> {
    pub(super) async fn run(&mut self) -> Result<Answer, Failure> {
        loop {
            let pooled = if self.reuse { self.lease.take() } else { None };
            self.reuse = pooled.is_some();
            let mut link = match pooled {
                // A request that cannot be sent twice is worth a system call.
                Some(link) if !self.request.method.is_idempotent() && !link.is_surely_quiet() => {
                    continue;
                }
                Some(link) => link,
                // Boxed, so that every request's future does not carry the room for it.
                None => Box::pin(self.connect()).await?,
            };
            link.begin(self.request);
            let started = Instant::now();
            let outcome =
                poll_fn(|cx| match link.poll_answer(cx, self.request.method, self.spare_headers) {
                    Poll::Pending => self.poll_timeout(started, &mut link.alarm, cx).map(Err),
                    answer => answer,
                });
            match outcome.await {
                Err(failure) if !failure.cause.blames_endpoint() => return Err(failure),
                // Whatever came before the request went out is no answer to it.
                _ if link.nothing_sent() && self.reuse => {}
                _ if link.nothing_sent() => {
                    return Err(Failure::new(
                        Cause::ConnectFailed,
                        "the endpoint closed or spoke before the request",
                    ));
                }
                outcome => return outcome.map(|response| Answer(response, link)),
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
        Ok(Link::new(stream))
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
        let Self(response, mut link) = self;
        let Outbound { upload, waits, .. } = *request;
        let sized = link.reader.size_hint().exact().is_some();
        let patience = if sized { waits.stall } else { waits.stream_idle };
        let early = link.take_unfinished_writer().map(|writer| {
            Early::spawn(Some(writer), upload.clone(), waits.stall, response.status())
        });
        response.map(|()| Download {
            link: Some(link),
            lease,
            early,
            patience,
            waiting_since: None,
        })
    }
}
