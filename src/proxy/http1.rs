//! Serves a client's HTTP/1 connection.

use std::future::poll_fn;
use std::task::Poll;

use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::time::Instant;

use super::connection::Connection;
use super::handle::handle;
use super::socket::{QUIET_BEFORE_CLOSE, Socket};
use crate::alarm::Alarm;

/// The most that hyper buffers for one connection in one direction.
const BUFFER_LIMIT: usize = 128 << 10;

pub(super) async fn serve(socket: Socket) {
    let connection = socket.connection.clone();
    let service = service_fn(|request| Box::pin(handle(&connection, request)));
    // hyper's own timeout allocates a timer per request, and cannot tell idle from slow.
    let mut http = Builder::new()
        .header_read_timeout(None)
        .writev(false)
        .max_buf_size(BUFFER_LIMIT)
        .serve_connection(TokioIo::new(socket), service);
    let mut alarm = Alarm::default();
    let outcome = poll_fn(|cx| match (http.poll_without_shutdown(cx), deadline(&connection)) {
        (Poll::Ready(outcome), _) => Poll::Ready(Some(outcome)),
        (Poll::Pending, Some(deadline)) => alarm.poll_until(deadline, cx).map(|()| None),
        (Poll::Pending, None) => Poll::Pending,
    })
    .await;
    let cut_short = connection.write_blocked_since.get().is_some();
    let socket = http.into_parts().io.into_inner();
    match outcome {
        Some(Err(error)) if !error.is_parse() => socket.reset(),
        None if cut_short => socket.reset(),
        outcome => socket.close(outcome.is_some()).await,
    }
}

/// While a request waits for its backend, that exchange's timeouts apply instead.
fn deadline(connection: &Connection) -> Option<Instant> {
    let timeouts = &connection.settings.timeouts;
    if let Some(since) = connection.write_blocked_since.get() {
        return Some(since + timeouts.stall.0);
    }
    if connection.requests_in_flight.get() > 0 {
        return None;
    }
    Some(match connection.last_request_ended.get() {
        None => connection.accepted + timeouts.request_header.0,
        Some(ended) if connection.worker.drain.is_started() => ended + QUIET_BEFORE_CLOSE,
        Some(ended) => ended + timeouts.client_idle.0,
    })
}
