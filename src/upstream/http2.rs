//! An HTTP/2 connection to an endpoint, which one worker's requests share.

use std::cell::Cell;
use std::error::Error;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;

use http::header::{CONTENT_LENGTH, EXPECT, HOST};
use http::uri::Scheme;
use http::{HeaderName, HeaderValue, Request, Response, Uri, Version};
use http_body::Body;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::task::spawn_local;

use super::socket::Stream;
use super::upload::Outgoing;
use super::{Failure, MAX_ANSWER_HEAD, Outbound};
use crate::telemetry::Reason;

const STREAM_WINDOW: u32 = 512 << 10;
/// The streams belong to different clients. Slow ones must not use up the window of the rest.
const CONNECTION_WINDOW: u32 = 1 << 30;
/// Assumed until the endpoint says, and the most that one lost connection can take with it.
const STREAMS: usize = 100;

/// Each request holds a reference while its stream is open, and the pool holds one more.
pub(super) struct Session {
    sender: SendRequest<Outgoing>,
    scheme: Scheme,
    max_streams: Rc<Cell<usize>>,
    retired: Cell<bool>,
}

impl Session {
    pub(super) async fn handshake(stream: Stream) -> Result<Rc<Self>, Failure> {
        let scheme = if matches!(stream, Stream::Left(_)) { Scheme::HTTP } else { Scheme::HTTPS };
        let (sender, mut connection) = Builder::new(OnThisThread)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_max_send_streams(STREAMS)
            .max_header_list_size(MAX_ANSWER_HEAD as u32)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| Failure::caused_by(Reason::ConnectFailed, &error))?;
        let max_streams = Rc::new(Cell::new(STREAMS));
        let allowed = max_streams.clone();
        // Its errors reach the requests that they concern.
        spawn_local(poll_fn(move |cx| {
            allowed.set(connection.current_max_send_streams().min(STREAMS));
            Pin::new(&mut connection).poll(cx).map(drop)
        }));
        Ok(Rc::new(Self { sender, scheme, max_streams, retired: Cell::new(false) }))
    }

    pub(super) fn streams(self: &Rc<Self>) -> usize {
        Rc::strong_count(self) - 1
    }

    pub(super) fn has_room(self: &Rc<Self>) -> bool {
        self.streams() < self.max_streams.get()
    }

    pub(super) fn is_open(&self) -> bool {
        !self.retired.get() && !self.sender.is_closed()
    }

    /// Lets the open streams finish, and starts no more.
    pub(super) fn retire(&self) {
        self.retired.set(true);
    }

    pub(super) async fn send(&self, request: &Outbound<'_>) -> Result<Response<Incoming>, Failure> {
        let request = self.request(request, request.upload.start());
        let request = request.map_err(|error| Failure::caused_by(Reason::BadRequest, &error))?;
        self.sender.clone().try_send_request(request).await.map_err(|error| {
            let cause =
                error.error().source().and_then(|source| source.downcast_ref::<h2::Error>());
            if !cause.is_some_and(h2::Error::is_reset) {
                self.retire();
            }
            // RFC 9113, section 8.7: the two ways to learn that a request was not processed.
            let refused =
                cause.filter(|cause| cause.is_remote()).is_some_and(|cause| match cause.reason() {
                    Some(h2::Reason::REFUSED_STREAM) => cause.is_reset(),
                    Some(h2::Reason::NO_ERROR) => cause.is_go_away(),
                    _ => false,
                });
            let never_sent = error.message().is_some();
            let reason =
                if refused || never_sent { Reason::StreamRefused } else { Reason::ConnectionLost };
            Failure::caused_by(reason, error.error())
        })
    }

    fn request(&self, outbound: &Outbound, body: Outgoing) -> http::Result<Request<Outgoing>> {
        let uri = Uri::builder().scheme(self.scheme.clone()).authority(outbound.host.as_bytes());
        let has_length = body.size_hint().exact().is_some();
        let mut request = Request::new(body);
        *request.method_mut() = outbound.method.clone();
        *request.uri_mut() = uri.path_and_query(outbound.target).build()?;
        *request.version_mut() = Version::HTTP_2;
        let headers = request.headers_mut();
        headers.reserve(outbound.headers.len() + outbound.added.len());
        for (name, value) in outbound.headers {
            // hyper does not show an HTTP/2 backend's `100 Continue`, so the body does not wait for it.
            if name != HOST && name != EXPECT && (name != CONTENT_LENGTH || has_length) {
                headers.append(name, value.clone());
            }
        }
        for (name, value) in outbound.added {
            headers.append(HeaderName::from_static(name), HeaderValue::from_bytes(value)?);
        }
        Ok(request)
    }
}

#[derive(Clone)]
struct OnThisThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, task: F) {
        spawn_local(task);
    }
}
