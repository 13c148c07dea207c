//! Steady traffic from many simulated users.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::{Method, Request};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Interval, MissedTickBehavior, interval, timeout};

/// One for each route of the demo's file.
const PATHS: [&str; 4] = ["/", "/good", BAD, SHOP];
const SHOP: &str = "/shop";
const BAD: &str = "/bad";
/// For each path.
pub(super) const REQUESTS_PER_SECOND: u32 = 200;
const CONNECTIONS: u32 = 8;
/// Enough that the shares of users are close to the weights.
const USERS: u32 = 1_000_000;
/// An edit can name a backend that never answers; the next edit must still get traffic.
const PATIENCE: Duration = Duration::from_secs(1);

type Failure = Box<dyn Error + Send + Sync>;

/// What the users of the bad release's route have seen.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) requests: AtomicU64,
    pub(super) failures: AtomicU64,
}

pub(super) fn spawn(proxy: SocketAddr) -> Arc<Seen> {
    let of_bad_release = Arc::<Seen>::default();
    for path in (0..CONNECTIONS).flat_map(|_| PATHS) {
        let seen = if path == BAD { of_bad_release.clone() } else { Arc::default() };
        tokio::spawn(async move {
            let mut pace = interval(Duration::from_secs(1) * CONNECTIONS / REQUESTS_PER_SECOND);
            pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
            while browse(proxy, path, &mut pace, &seen).await.is_err() {
                seen.failures.fetch_add(1, Relaxed);
                pace.tick().await;
            }
        });
    }
    of_bad_release
}

/// Sends requests on one connection until it fails.
async fn browse(
    proxy: SocketAddr,
    path: &str,
    pace: &mut Interval,
    seen: &Seen,
) -> Result<(), Failure> {
    let stream = TcpStream::connect(proxy).await?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let mut send = async |method: Method, path: &str, user: u32| {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(HOST, proxy.to_string())
            .header("x-user-id", format!("user-{user}"))
            .body(Empty::<Bytes>::new())?;
        let exchange = async {
            sender.ready().await?;
            let (head, body) = sender.send_request(request).await?.into_parts();
            body.collect().await.map(|_| head)
        };
        Ok::<_, Failure>(timeout(PATIENCE, exchange).await??)
    };
    loop {
        pace.tick().await;
        let user = rand::random_range(0..USERS);
        seen.requests.fetch_add(1, Relaxed);
        let answer = send(Method::GET, path, user).await?;
        seen.failures.fetch_add(answer.status.is_server_error().into(), Relaxed);
        let is_new = answer.headers.get("x-demo-version").is_some_and(|version| version == "v2");
        if path == SHOP && rand::random_bool(if is_new { 0.15 } else { 0.1 }) {
            send(Method::POST, "/shop/order", user).await?;
        }
    }
}
