//! An answer's body on its way from a backend.

use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::carrier::Carrier;
use super::early::Early;
use super::pool::Lease;
use super::{Cause, Failure};

/// Dropping it returns the connection to its pool if the answer was complete, and closes it if not.
pub(crate) struct Download {
    pub(super) body: Incoming,
    pub(super) carrier: Carrier,
    pub(super) lease: Lease,
    pub(super) early: Option<Early>,
    pub(super) patience: Duration,
    pub(super) waiting_since: Option<Instant>,
}

impl Download {
    pub(crate) fn endpoint(&self) -> SocketAddr {
        self.lease.endpoint.address
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let this = self.get_mut();
        let next = ready!(this.carrier.poll(cx, |cx, alarm| {
            if let Poll::Ready(next) = Pin::new(&mut this.body).poll_frame(cx) {
                return Poll::Ready(next.map(|frame| frame.map_err(Failure::from)));
            }
            let since = *this.waiting_since.get_or_insert_with(Instant::now);
            // Progress in the other direction also shows that the exchange is alive.
            let upload = this.early.as_ref().and_then(|early| early.upload.progress(cx));
            let since = upload.map_or(since, |upload| since.max(upload.at));
            ready!(alarm.poll_until(since + this.patience, cx));
            let detail = format!("the answer's body was silent for {:?}", this.patience);
            Poll::Ready(Some(Err(Failure::new(Cause::BackendStalled, detail))))
        }));
        this.waiting_since = None;
        if let Some(early) = &mut this.early {
            early.answer_complete = match &next {
                Some(Ok(frame)) => frame.is_trailers(),
                Some(Err(_)) => false,
                None => true,
            };
        }
        Poll::Ready(next.map(|frame| {
            frame.map_err(|failure| match &this.early {
                Some(early) => early.upload.explain(failure).at(this.endpoint()),
                None => failure.at(this.endpoint()),
            })
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if let Some(link) = self.carrier.take_link() {
            self.lease.put(link);
        }
        if let Some(early) = self.early.take() {
            early.answer_ended(self.body.is_end_stream());
        }
    }
}
