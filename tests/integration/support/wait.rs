//! Waiting with a deadline, so that a fault fails its test instead of hanging the suite.

use std::env;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

const POLL: Duration = Duration::from_millis(10);

/// Far longer than anything takes on a busy machine: only a failing test waits it out. In a cluster
/// a wait can span several controllers' turns, and one of their own deadlines.
fn deadline() -> Duration {
    Duration::from_secs(if env::var_os("SPLITWAY_CLUSTER").is_some() { 60 } else { 20 })
}

pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    timeout(deadline(), future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Polls until `probe` finds something.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    poll(deadline(), what, probe).await
}

async fn poll<T>(limit: Duration, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + limit;
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(POLL).await;
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// For what is slow by design.
pub async fn until_within(limit: Duration, what: &str, mut holds: impl AsyncFnMut() -> bool) {
    poll(limit, what, async || holds().await.then_some(())).await;
}

/// Repeats `check` for a while, to show that something does not happen. A slow machine can make
/// this miss a fault, but never invent one.
pub async fn throughout(period: Duration, mut check: impl AsyncFnMut()) {
    let end = Instant::now() + period;
    while Instant::now() < end {
        check().await;
        sleep(POLL).await;
    }
}
