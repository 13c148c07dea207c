//! Looks up the host of a webhook or check, once for each call.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::dns::{NO_ANSWER, SLOW_ANSWER};
use crate::k8s::destinations::{Allowed, Policy};
use crate::model::Address;

const CONCURRENT_LOOKUPS: usize = 32;

pub(crate) struct Destinations {
    pub(crate) policy: Policy,
    lookups: Arc<Semaphore>,
}

impl Destinations {
    pub(crate) fn new(allowed: &[Allowed]) -> Self {
        Self { policy: Policy::new(allowed), lookups: Arc::new(Semaphore::new(CONCURRENT_LOOKUPS)) }
    }

    /// What this finds is not to be used before [`Policy::admit`] has judged it.
    pub(super) async fn find(&self, host: &Address) -> Result<Vec<SocketAddr>, String> {
        let (name, port) = match host {
            Address::Ip(address) => return Ok(vec![*address]),
            Address::Dns { name, port } => (name, *port),
            Address::Unix(_) => return Err("a Unix socket has no address".to_owned()),
        };
        let host = name.clone();
        let lookup = async {
            let permit = self.lookups.clone().acquire_owned().await.ok();
            // A lookup cannot be cancelled, so it keeps its permit after the wait is given up.
            let blocking = move || {
                let _permit = permit;
                (&*host, port).to_socket_addrs()
            };
            spawn_blocking(blocking).await?
        };
        match timeout(SLOW_ANSWER, lookup).await {
            Ok(Ok(addresses)) => Ok(addresses.collect()),
            Ok(Err(error)) => Err(format!("{name} does not resolve ({error})")),
            Err(_) => Err(format!("{name} does not resolve ({NO_ANSWER})")),
        }
    }
}
