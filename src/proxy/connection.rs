//! A client's connection, from its first byte until a protocol takes over.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use super::accept::Arrival;
use super::forwarded::Peer;
use super::socket::{Rewind, Socket, Stream};
use super::worker::Worker;
use super::{http1, http2};
use crate::drain;
use crate::model::Settings;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";

/// What a connection's task, its socket and its requests know of each other.
pub(super) struct Connection {
    pub(super) worker: Rc<Worker>,
    pub(super) peer: Peer,
    /// As they were when the connection was accepted.
    pub(super) settings: Arc<Settings>,
    pub(super) accepted: Instant,
    pub(super) requests_begun: Cell<u64>,
    pub(super) requests_in_flight: Cell<u32>,
    pub(super) last_request_ended: Cell<Option<Instant>>,
    pub(super) write_blocked_since: Cell<Option<Instant>>,
    /// Set by an answer's body each time it is polled, and read at once by the task that polled it.
    pub(super) body_state: Cell<Option<BodyState>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum BodyState {
    WaitingForBackend,
    /// It gave a frame, which the client must take within this time.
    WaitingForClient(Duration),
}

enum Protocol {
    Http1,
    Http2,
}

pub(super) async fn serve(worker: Rc<Worker>, arrival: Arrival, guard: drain::Guard) {
    let Arrival { stream, peer, tls, seat: _seat } = arrival;
    guard.wake_this_task().await;
    worker.traffic().connections_accepted.increment();
    worker.traffic().connections_open.increment();
    // Each stage is boxed, so that a connection holds memory only for the one it is in.
    match Box::pin(open(&worker, stream, peer, tls)).await {
        Ok((socket, Protocol::Http1)) => Box::pin(http1::serve(socket)).await,
        Ok((socket, Protocol::Http2)) => Box::pin(http2::serve(socket)).await,
        // A client that leaves without a word is a port check, or a browser that dialled ahead.
        Err(None) => {}
        Err(Some(error)) => {
            worker.traffic().handshake_failures.increment();
            tracing::debug!(%peer, error = error.to_string(), "handshake failed");
        }
    }
    worker.traffic().connections_open.decrement();
}

async fn open(
    worker: &Rc<Worker>,
    stream: std::net::TcpStream,
    peer: SocketAddr,
    tls: bool,
) -> Result<(Socket, Protocol), Option<io::Error>> {
    let (settings, accepted) = (worker.table().settings.clone(), Instant::now());
    let local = stream.local_addr()?;
    let mut tcp = Rewind::new(TcpStream::from_std(stream)?);

    let timeouts = &settings.timeouts;
    let patience = if tls { timeouts.handshake } else { timeouts.request_header };
    if !tcp.first_bytes(patience.0, &worker.drain).await {
        return Err(None);
    }
    let negotiated =
        timeout(patience.0.saturating_sub(accepted.elapsed()), negotiate(worker, tcp, tls));
    let (stream, protocol) = negotiated.await.map_err(io::Error::from)??;

    let connection = Rc::new(Connection {
        worker: worker.clone(),
        peer: Peer::new(peer, local, tls),
        settings,
        accepted,
        requests_begun: Cell::new(0),
        requests_in_flight: Cell::new(0),
        last_request_ended: Cell::new(None),
        write_blocked_since: Cell::new(None),
        body_state: Cell::new(None),
    });
    Ok((Socket::new(stream, connection), protocol))
}

async fn negotiate(
    worker: &Worker,
    mut tcp: Rewind<TcpStream>,
    tls: bool,
) -> io::Result<(Stream, Protocol)> {
    if tls {
        let stream = TlsAcceptor::from(worker.shared.tls.clone()).accept(tcp).await?;
        let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        return Ok((
            Either::Right(Box::new(stream)),
            if http2 { Protocol::Http2 } else { Protocol::Http1 },
        ));
    }
    while tcp.peeked().len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(tcp.peeked()) {
        tcp.peek_more().await?;
    }
    let http2 = tcp.peeked().starts_with(HTTP2_PREFACE);
    Ok((Either::Left(tcp), if http2 { Protocol::Http2 } else { Protocol::Http1 }))
}
