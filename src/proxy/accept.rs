//! Accepts connections, and hands each to the worker that has the fewest.
//!
//! `SO_REUSEPORT` would spread them by a hash, which leaves workers idle when a load balancer
//! keeps a few busy connections, and would let a second process take half the port unnoticed.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, iter};

use futures_util::FutureExt;
use futures_util::future::join_all;
use socket2::{SockRef, TcpKeepalive};
use tokio::sync::mpsc;

use super::gateway_ports;
use crate::model::GatewayPortId;
use crate::net::listen::{self, BACKLOG};
use crate::net::{Descriptor, descriptors};
use crate::table::Live;
use crate::telemetry::Throttle;

/// Long enough not to spin while descriptors are short, and too short for a client to give up.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);
/// How many connections past the limit may wait for their 503. More are closed at once.
const MOST_REFUSED: usize = 1024;

pub(crate) struct Listener {
    socket: TcpListener,
    door: Door,
}

/// What a connection came in by.
#[derive(Clone, Copy)]
pub(super) enum Door {
    Own { tls: bool },
    GatewayPort(GatewayPortId),
}

impl Listener {
    /// `socket` listens, and does not block. Another process may be accepting from it too.
    pub(crate) fn own(socket: TcpListener, tls: bool) -> io::Result<Self> {
        Self::new(socket, Door::Own { tls })
    }

    pub(super) fn bind_for(address: SocketAddr, door: Door) -> io::Result<Self> {
        Self::new(listen::open(address)?, door)
    }

    fn new(socket: TcpListener, door: Door) -> io::Result<Self> {
        let options = SockRef::from(&socket);
        // Accepted sockets inherit these. Probes find the peers that vanished from a quiet stream.
        options.set_tcp_nodelay(true)?;
        options.set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))?;
        // Without it a slow reader must take megabytes before a write can go on, and looks stalled.
        #[cfg(target_os = "linux")]
        options.set_tcp_notsent_lowat(256 << 10)?;
        Ok(Self { socket, door })
    }
}

pub(super) struct Arrival {
    pub(super) stream: TcpStream,
    pub(super) descriptor: Descriptor,
    pub(super) peer: SocketAddr,
    pub(super) door: Door,
    pub(super) over_limit: bool,
    pub(super) slot: ConnectionSlot,
}

/// Counts a connection against its worker for as long as it is held.
pub(super) struct ConnectionSlot(
    #[expect(dead_code, reason = "held for its reference count")] Arc<()>,
);

pub(super) struct Inbox {
    sender: mpsc::UnboundedSender<Arrival>,
    slots: Arc<()>,
}

impl Inbox {
    pub(super) fn new() -> (Self, mpsc::UnboundedReceiver<Arrival>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self { sender, slots: Arc::default() }, receiver)
    }

    fn connections(&self) -> usize {
        Arc::strong_count(&self.slots) - 1
    }
}

/// Whether the last connection to arrive found under a tenth of `limits.connections` free.
#[derive(Default)]
pub(super) struct Crowding(AtomicBool);

impl Crowding {
    pub(super) fn is_crowded(&self) -> bool {
        self.0.load(Relaxed)
    }

    fn note(&self, open: usize, limit: usize) {
        let is_crowded = open >= limit - limit / 10;
        // Every request reads it, so it is written only when it changes.
        if is_crowded != self.is_crowded() {
            self.0.store(is_crowded, Relaxed);
        }
    }
}

/// Dropping it closes the listeners and the inboxes, which tells the workers to drain.
pub(super) struct Acceptor {
    pub(super) listeners: Vec<Listener>,
    pub(super) inboxes: Vec<Inbox>,
    pub(super) live: Arc<Live>,
    /// Its reference count tells how many connections are open past the limit.
    pub(super) refused: Arc<()>,
    pub(super) crowding: Arc<Crowding>,
}

impl Acceptor {
    pub(super) async fn run(self, stop: impl Future<Output: Clone>) {
        let stop = stop.shared();
        let own = self.listeners.iter().map(|listener| self.serve_until(listener, stop.clone()));
        tokio::join!(join_all(own), gateway_ports::follow(&self, stop.clone()));
    }

    pub(super) async fn serve_until(&self, listener: &Listener, stop: impl Future) {
        tokio::select! {
            () = self.serve(listener) => {}
            _ = stop => {}
        }
        // Closing would reset the connections that the kernel has already accepted.
        let waiting = iter::from_fn(|| listener.socket.accept().ok()).take(BACKLOG.into());
        for (stream, peer) in waiting.filter(|(stream, _)| stream.set_nonblocking(true).is_ok()) {
            self.hand_over(stream, peer, listener.door);
        }
    }

    async fn serve(&self, listener: &Listener) {
        let log = Throttle::default();
        loop {
            let Err(error) = self.accept_until_error(listener).await;
            if log.admit().is_some() {
                tracing::error!(%error, "cannot accept connections; trying again");
            }
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
    }

    async fn accept_until_error(&self, listener: &Listener) -> io::Result<Infallible> {
        let socket = tokio::net::TcpListener::from_std(listener.socket.try_clone()?)?;
        loop {
            // New connections wait in the kernel's queue meanwhile.
            if descriptors::free() == 0 {
                return Err(io::Error::other("traffic holds all the descriptors that it may"));
            }
            match socket.accept().await {
                Ok((stream, peer)) => self.hand_over(stream.into_std()?, peer, listener.door),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn hand_over(&self, stream: TcpStream, peer: SocketAddr, door: Door) {
        let open: usize = self.inboxes.iter().map(Inbox::connections).sum();
        let limit = self.live.table.load().settings.limits.connections.get() as usize;
        self.crowding.note(open, limit);
        let over_limit = open >= limit || descriptors::free_for_clients() == 0;
        if over_limit && Arc::strong_count(&self.refused) > MOST_REFUSED {
            return;
        }
        if let Some(inbox) = self.inboxes.iter().min_by_key(|inbox| inbox.connections()) {
            let slot =
                ConnectionSlot(if over_limit { &self.refused } else { &inbox.slots }.clone());
            let descriptor = Descriptor::count();
            // A worker reads its inbox until this acceptor is dropped.
            let _ = inbox.sender.send(Arrival { stream, descriptor, peer, door, over_limit, slot });
        }
    }
}
