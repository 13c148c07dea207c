//! Steady traffic, of which no request may fail.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::{Client, Proxy, full, post};

const CONNECTIONS: usize = 4;
/// Leaves some of a small machine to the control plane.
const PAUSE: Duration = Duration::from_millis(5);

pub struct Load {
    stop: Arc<AtomicBool>,
    clients: JoinSet<Vec<String>>,
}

impl Load {
    pub async fn start(proxy: &Proxy, host: &'static str) -> Self {
        let (stop, mut clients) = (Arc::<AtomicBool>::default(), JoinSet::new());
        for _ in 0..CONNECTIONS {
            let mut client = proxy.client().await;
            let mut backends = vec![send(&mut client, host).await];
            let stop = stop.clone();
            clients.spawn(async move {
                while !stop.load(Relaxed) {
                    sleep(PAUSE).await;
                    backends.push(send(&mut client, host).await);
                }
                backends
            });
        }
        Self { stop, clients }
    }

    /// Fails if any request did. Returns the backend that answered each.
    pub async fn finish(self) -> Vec<String> {
        self.stop.store(true, Relaxed);
        self.clients.join_all().await.concat()
    }
}

/// A POST, so that no retry can hide a failure.
async fn send(client: &mut Client, host: &str) -> String {
    let answer = client.send(post("/", full("order")).host(host)).await;
    assert_eq!((answer.status, answer.text()), (200, "order"), "{answer:?}");
    answer.backend().to_owned()
}
