//! Steady requests from sticky users, who do not wait for each other.

use std::net::SocketAddr;
use std::time::Duration;

use http_body_util::BodyExt;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::support::*;

const USERS: usize = 1000;

pub fn visit(user: usize) -> Call {
    get("/").header("x-user", &user.to_string())
}

/// A POST, so that no retry can hide a failure.
pub fn order(user: usize) -> Call {
    post("/", full("order")).header("x-user", &user.to_string())
}

/// Users take turns to send `call`, and hang up after `patience`.
pub struct Habit {
    pub call: fn(usize) -> Call,
    pub per_second: u32,
    pub patience: Duration,
}

impl Default for Habit {
    fn default() -> Self {
        Self { call: order, per_second: 80, patience: Duration::MAX }
    }
}

pub struct Load {
    stop: oneshot::Sender<()>,
    failures: JoinHandle<Vec<String>>,
}

impl Load {
    pub fn start(proxy: &Proxy, Habit { call, per_second, patience }: Habit) -> Self {
        let address = proxy.address("http");
        let (stop, mut stopped) = oneshot::channel();
        let failures = tokio::spawn(async move {
            let (mut flying, mut idle, mut failures) = (JoinSet::new(), Vec::new(), Vec::new());
            let mut pace = interval(Duration::from_secs(1) / per_second);
            pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
            for user in (0..USERS).cycle() {
                flying.spawn(send(address, idle.pop(), call(user), patience));
                tokio::select! {
                    _ = pace.tick() => {}
                    _ = &mut stopped => break,
                }
                while let Some(outcome) = flying.try_join_next() {
                    match outcome.unwrap() {
                        Ok(client) => idle.push(client),
                        Err(failure) => failures.push(failure),
                    }
                }
            }
            failures.extend(flying.join_all().await.into_iter().filter_map(Result::err));
            failures
        });
        Self { stop, failures }
    }

    /// Returns what went wrong with each request that failed.
    pub async fn stop(self) -> Vec<String> {
        let _ = self.stop.send(());
        self.failures.await.unwrap()
    }

    /// Fails if any request did.
    pub async fn finish(self) {
        let failures = self.stop().await;
        assert!(failures.is_empty(), "{} failed, the first with {}", failures.len(), failures[0]);
    }
}

/// Gives the connection back after a success.
async fn send(
    address: SocketAddr,
    idle: Option<Client>,
    call: Call,
    patience: Duration,
) -> Result<Client, String> {
    let mut client = match idle {
        Some(client) => client,
        None => Client::plain(address, Protocol::Http1).await,
    };
    let exchange = async {
        let (head, body) = client.open(call).await?.into_parts();
        body.collect().await.map(|_| head)
    };
    match timeout(patience, exchange).await {
        Ok(Ok(head)) if head.status.as_u16() < 500 => Ok(client),
        Ok(Ok(head)) => Err(format!("{} {:?}", head.status, head.headers)),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("no answer in time".to_owned()),
    }
}
