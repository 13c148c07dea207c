//! An answer's body on its way from a backend.

use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::time::Instant;

use super::early::Early;
use super::http1::Link;
use super::pool::Lease;
use super::{Cause, Failure};

type Next = Option<Result<Frame<Bytes>, Failure>>;

/// Dropping it returns the connection to its pool if the answer was complete, and closes it if not.
pub(crate) struct Download {
    pub(super) link: Option<Box<Link>>,
    pub(super) lease: Lease,
    pub(super) early: Option<Box<Early>>,
    pub(super) patience: Duration,
    pub(super) waiting_since: Option<Instant>,
}

impl Download {
    pub(crate) fn endpoint(&self) -> SocketAddr {
        self.lease.endpoint.address
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        let Some(link) = &mut self.link else { return Poll::Ready(None) };
        if let Poll::Ready(next) = link.reader.poll_frame(cx) {
            self.waiting_since = None;
            return Poll::Ready(next);
        }
        let mut since = *self.waiting_since.get_or_insert_with(Instant::now);
        if let Some(early) = &self.early {
            // Progress in the other direction also shows that the exchange is alive.
            since = early.upload.progress(cx).map_or(since, |upload| since.max(upload.at));
            early.upload.check()?;
        }
        ready!(link.alarm.poll_until(since + self.patience, cx));
        let detail = format!("the answer's body was silent for {:?}", self.patience);
        Poll::Ready(Some(Err(Failure::new(Cause::BackendStalled, detail))))
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Next> {
        self.poll_next(cx).map_err(|failure| failure.at(self.endpoint()))
    }

    fn is_end_stream(&self) -> bool {
        self.link.as_ref().is_none_or(|link| link.reader.is_at_end())
    }

    fn size_hint(&self) -> SizeHint {
        self.link.as_ref().map_or_else(SizeHint::new, |link| link.reader.size_hint())
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let writer = self.early.take().and_then(|early| early.answer_ended(self.is_end_stream()));
        if let Some(mut link) = self.link.take() {
            if writer.is_some() {
                link.writer = writer;
            }
            self.lease.put(link);
        }
    }
}
