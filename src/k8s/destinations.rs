//! Where a URL in an annotation may lead. `policy` decides; this looks things up.

mod allowed;
mod policy;

use std::cell::RefCell;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

pub(crate) use self::allowed::Allowed;
use self::policy::Trust;
pub(super) use self::policy::{Policy, Way, service_named};
use super::cluster::Cluster;
use super::objects::Key;
use crate::model::{Address, Url};

const LONGEST_LOOKUP: Duration = Duration::from_secs(5);
const CONCURRENT_LOOKUPS: usize = 32;

/// A host, and how far its addresses are trusted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lookup {
    pub(super) host: Address,
    pub(super) trust: Trust,
}

#[derive(Clone)]
pub(crate) struct Destinations {
    policy: Policy,
    lookups: Arc<Semaphore>,
}

impl Destinations {
    pub(crate) fn new(allowed: &[Allowed]) -> Self {
        Self { policy: Policy::new(allowed), lookups: Arc::new(Semaphore::new(CONCURRENT_LOOKUPS)) }
    }

    /// The caller must connect to these, and never look the name up again. `tenant` is the
    /// namespace that wrote the URL, or `None` for the operator's file.
    pub(crate) async fn resolve(
        &self,
        cluster: &RefCell<Cluster>,
        tenant: Option<&str>,
        url: &Url,
    ) -> Result<Vec<SocketAddr>, String> {
        // An ExternalName Service has no pods.
        let has_service = |key: &Key| {
            cluster.borrow().service(key).is_some_and(|service| service.external_name.is_none())
        };
        match self.policy.way(tenant, &url.address, has_service)? {
            Way::Pods(service, port) => cluster.borrow().service_addresses(&service, port),
            Way::Host(host, trust) => self.policy.admit(&host, trust, self.find(&host).await?),
        }
    }

    /// What it finds is not to be used before [`Self::admit`].
    pub(super) async fn find(&self, host: &Address) -> Result<Vec<SocketAddr>, String> {
        match host {
            Address::Ip(address) => Ok(vec![*address]),
            Address::Dns { name, port } => self.look_up(name, *port).await,
        }
    }

    pub(super) fn admit(
        &self,
        lookup: &Lookup,
        found: Vec<SocketAddr>,
    ) -> Result<Vec<SocketAddr>, String> {
        self.policy.admit(&lookup.host, lookup.trust, found)
    }

    async fn look_up(&self, name: &Arc<str>, port: u16) -> Result<Vec<SocketAddr>, String> {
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
        match timeout(LONGEST_LOOKUP, lookup).await {
            Ok(Ok(addresses)) => Ok(addresses.collect()),
            Ok(Err(error)) => Err(format!("{name} does not resolve ({error})")),
            Err(_) => Err(format!("{name} does not resolve (the resolver does not answer)")),
        }
    }
}
