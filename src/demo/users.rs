//! Steady traffic from many simulated users.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http::header::HOST;
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Interval, MissedTickBehavior, interval, timeout};

/// One for each route of the demo's file.
const PATHS: [&str; 3] = ["/", "/good", "/bad"];
/// For each path.
pub(super) const REQUESTS_PER_SECOND: u32 = 200;
const CONNECTIONS: u32 = 8;
/// Enough that the shares of users are close to the weights.
const USERS: u32 = 1_000_000;
/// An edit can name a backend that never answers; the next edit must still get traffic.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn spawn(proxy: SocketAddr) {
    for path in (0..CONNECTIONS).flat_map(|_| PATHS) {
        tokio::spawn(async move {
            let mut pace = interval(Duration::from_secs(1) * CONNECTIONS / REQUESTS_PER_SECOND);
            pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
            while browse(proxy, path, &mut pace).await.is_err() {
                pace.tick().await;
            }
        });
    }
}

/// Sends requests on one connection until it fails.
async fn browse(
    proxy: SocketAddr,
    path: &str,
    pace: &mut Interval,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let stream = TcpStream::connect(proxy).await?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    loop {
        pace.tick().await;
        let request = Request::get(path)
            .header(HOST, proxy.to_string())
            .header("x-user-id", format!("user-{}", rand::random_range(0..USERS)))
            .body(Empty::<Bytes>::new())?;
        let exchange = async {
            sender.ready().await?;
            sender.send_request(request).await?.into_body().collect().await
        };
        timeout(PATIENCE, exchange).await??;
    }
}
