//! An HTTP/1.1 connection to an endpoint. It has no task: whoever holds it drives it.

use std::task::{Context, Poll, Waker};

use http::header::TRANSFER_ENCODING;
use http::{HeaderValue, Request, Response};
use http_body::Body;
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1};
use hyper_util::rt::TokioIo;

use super::relay::Relay;
use super::socket::{ReadToTheEnd, Stream};
use super::upload::Outgoing;
use super::{BUFFER_LIMIT, Failure, Outbound};
use crate::alarm::Alarm;

pub(super) type Sent = Result<Response<Incoming>, TrySendError<Request<Outgoing>>>;

pub(super) struct Link {
    sender: http1::SendRequest<Outgoing>,
    /// `None` once it has ended.
    connection: Option<http1::Connection<TokioIo<ReadToTheEnd>, Outgoing>>,
    relay: Relay,
    alarm: Alarm,
}

impl Link {
    pub(super) async fn handshake(stream: Stream) -> Result<Box<Self>, Failure> {
        let (sender, connection) = http1::Builder::new()
            .writev(false)
            .max_buf_size(BUFFER_LIMIT)
            .handshake(TokioIo::new(ReadToTheEnd(stream)))
            .await?;
        Ok(Box::new(Self {
            sender,
            connection: Some(connection),
            relay: Relay::new(),
            alarm: Alarm::default(),
        }))
    }

    /// Queues the request. It goes out, and the future makes progress, only under `poll`.
    pub(super) fn send(
        &mut self,
        request: Request<Outgoing>,
    ) -> impl Future<Output = Sent> + use<> {
        self.sender.try_send_request(request)
    }

    /// Drives the connection while `step` waits for something that it delivers.
    pub(super) fn poll<T>(
        &mut self,
        cx: &Context<'_>,
        mut step: impl FnMut(&mut Context<'_>, &mut Alarm) -> Poll<T>,
    ) -> Poll<T> {
        self.relay.poll(cx, |cx, woken| {
            // Its error reaches whoever waits for the answer or reads its body.
            if woken
                && self
                    .connection
                    .as_mut()
                    .is_some_and(|it| it.poll_without_shutdown(cx).is_ready())
            {
                self.connection = None;
            }
            step(cx, &mut self.alarm)
        })
    }

    /// Catches up with the socket, so that `is_ready` knows of a close.
    pub(super) fn refresh(&mut self) {
        let _ = self.poll(&Context::from_waker(Waker::noop()), |_, _| Poll::Ready(()));
    }

    /// Both messages of the last exchange are complete, and the connection is open.
    pub(super) fn is_ready(&self) -> bool {
        self.sender.is_ready()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.connection.is_none()
    }
}

/// The request as it goes over HTTP/1.1.
pub(super) fn request(outbound: &Outbound, body: Outgoing) -> Request<Outgoing> {
    let mut request = outbound.with_body(body);
    // Left to itself, hyper sends a GET of unknown length without its body.
    if !request.body().is_end_stream() && request.body().size_hint().exact().is_none() {
        request.headers_mut().insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    request
}
