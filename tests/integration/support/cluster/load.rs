//! Steady traffic, and a record of who answered it.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at};

use crate::support::{Client, Protocol, Proxy, full, post, until};

/// To each proxy.
const CONNECTIONS: usize = 4;
/// Requests a second. Leaves some of a small machine to the control plane.
const RATE: u32 = 500;

/// Each request is of a new user, numbered from 0 in the header `x-user`.
pub struct Load {
    shared: Arc<Shared>,
    clients: JoinSet<()>,
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    users: AtomicUsize,
    record: Mutex<Record>,
}

#[derive(Default)]
pub struct Record {
    /// The backend of each good answer, in order.
    pub served: Vec<String>,
    /// Every other answer, described.
    pub failed: Vec<String>,
}

impl Load {
    pub async fn start(proxy: &Proxy, host: &'static str) -> Self {
        Self::spread(&[proxy], host, RATE).await
    }

    /// Sends `rate` requests a second in all, evenly over time and over the proxies.
    pub async fn spread(proxies: &[&Proxy], host: &'static str, rate: u32) -> Self {
        let addresses: Vec<_> = proxies.iter().map(|proxy| proxy.address("http")).collect();
        Self::at(&addresses, Protocol::Http1, host, rate).await
    }

    /// As `spread`, over any plain listeners.
    pub async fn at(
        addresses: &[SocketAddr],
        protocol: Protocol,
        host: &'static str,
        rate: u32,
    ) -> Self {
        let (shared, mut connections) = (Arc::<Shared>::default(), Vec::new());
        for address in addresses.repeat(CONNECTIONS) {
            let socket = TcpStream::connect(address).await.unwrap();
            socket.set_nodelay(true).unwrap();
            let mut client = Client::over(socket, protocol, "http", host).await;
            shared.send(&mut client, host).await;
            connections.push(client);
        }
        let (start, gap) = (Instant::now(), Duration::from_secs(1) / rate);
        let (period, mut clients) = (gap * connections.len() as u32, JoinSet::new());
        for (mut client, place) in connections.into_iter().zip(1..) {
            let (shared, mut turns) = (shared.clone(), interval_at(start + gap * place, period));
            clients.spawn(async move {
                while !shared.stop.load(Relaxed) {
                    turns.tick().await;
                    shared.send(&mut client, host).await;
                }
            });
        }
        Self { shared, clients }
    }

    /// Waits for this backend to give `total` good answers in a row, from now on.
    pub async fn settles_on(&self, backend: &str, total: usize) {
        let before = self.shared.record.lock().unwrap().served.len();
        until(&format!("all traffic to reach {backend}"), async || {
            let served = &self.shared.record.lock().unwrap().served[before..];
            served.iter().rev().take_while(|name| *name == backend).count() >= total
        })
        .await;
    }

    pub async fn stop(self) -> Record {
        self.shared.stop.store(true, Relaxed);
        self.clients.join_all().await;
        std::mem::take(&mut self.shared.record.lock().unwrap())
    }

    /// Fails if any request did. Returns the backend that answered each.
    pub async fn finish(self) -> Vec<String> {
        let Record { served, failed } = self.stop().await;
        assert!(
            failed.is_empty(),
            "{} requests failed, the first with {}",
            failed.len(),
            failed[0]
        );
        served
    }
}

impl Shared {
    /// A POST, so that no retry can hide a failure.
    async fn send(&self, client: &mut Client, host: &str) {
        let user = self.users.fetch_add(1, Relaxed).to_string();
        let answer = client.send(post("/", full("order")).host(host).header("x-user", &user)).await;
        let mut record = self.record.lock().unwrap();
        match (answer.status, answer.text()) {
            (200, "order") => record.served.push(answer.backend().to_owned()),
            _ => record.failed.push(format!("{answer:?}")),
        }
    }
}
