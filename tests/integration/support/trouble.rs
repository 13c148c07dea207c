//! Endpoints that cannot be reached, and the proxy's account of what went wrong.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::{Backend, Proxy, echo, until};

/// An address that refuses connections unless a backend is started on it. It stays bound, so that
/// no other test is given its port.
pub struct Port {
    pub address: SocketAddr,
    socket: TcpSocket,
}

impl Port {
    pub fn closed() -> Self {
        Self::closed_at(Ipv4Addr::LOCALHOST)
    }

    pub fn closed_at(address: Ipv4Addr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((address, 0).into()).unwrap();
        Self { address: socket.local_addr().unwrap(), socket }
    }

    pub async fn echo(&self, name: &str) -> Backend {
        Backend::start_at(self.address, name, echo).await
    }
}

/// An address where connecting hangs: its queue is full, so the kernel ignores further attempts.
pub struct BlackHole {
    pub address: SocketAddr,
    _held: (TcpListener, TcpStream),
}

impl BlackHole {
    pub async fn new() -> Self {
        Self::at(Ipv4Addr::LOCALHOST).await
    }

    pub async fn at(address: Ipv4Addr) -> Self {
        let Port { address, socket } = Port::closed_at(address);
        let listener = socket.listen(0).unwrap();
        Self { address, _held: (listener, TcpStream::connect(address).await.unwrap()) }
    }
}

pub async fn until_refused(address: SocketAddr) {
    until("connections to be refused", async || TcpStream::connect(address).await.is_err()).await;
}

/// The section for a backend with these endpoints.
pub fn backend_at(name: &str, addresses: &[SocketAddr]) -> String {
    let endpoints: Vec<_> = addresses.iter().map(ToString::to_string).collect();
    format!("[backends.{name}]\nendpoints = {endpoints:?}\n")
}

/// A file whose last section is the route `shop`, to the backend `v1` with these endpoints.
pub fn shop_at(addresses: &[SocketAddr]) -> String {
    backend_at("v1", addresses) + "[routes.shop]\nbackend = 'v1'\n"
}

impl Proxy {
    /// For tests of what each worker keeps to itself, such as pools and budgets.
    pub async fn with_one_worker(config: &str) -> Self {
        Self::launch().flag("--workers", "1").start(config).await
    }

    pub async fn counted_errors(&self, reason: &str, count: usize) {
        let selector = format!("splitway_proxy_errors_total{{reason={reason:?}}}");
        self.metric_becomes(&selector, count as f64).await;
    }
}
