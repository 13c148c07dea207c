//! What traffic suggests of the configuration. Any client can cause a notice, so none is a problem,
//! and none raises an alert.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::api::Problem;
use crate::model::Trust;
use crate::telemetry::Traffic;

/// Scanners send forwarded headers too, so a public address needs this many requests to be named.
const FROM_PUBLIC: u64 = 20;
const MOST_NAMED: usize = 4;

pub(super) fn all(traffic: &Traffic, trust: &Trust) -> Vec<Problem> {
    Vec::from_iter(untrusted_proxies(traffic, trust))
}

fn untrusted_proxies(traffic: &Traffic, trust: &Trust) -> Option<Problem> {
    let mut counts = BTreeMap::<IpAddr, u64>::new();
    for (peer, requests) in traffic.iter().flat_map(|shard| shard.untrusted_forwarders.recent()) {
        *counts.entry(peer).or_default() += requests;
    }
    counts.retain(|peer, count| {
        !trust.includes(*peer) && (is_private(*peer) || *count >= FROM_PUBLIC)
    });
    let mut busiest = Vec::from_iter(counts);
    busiest.sort_by_key(|(_, requests)| u64::MAX - requests);
    busiest.truncate(MOST_NAMED);
    let peers = Vec::from_iter(busiest.iter().map(|(peer, _)| peer.to_string()));
    let trusted = trust.proxies.0.iter().map(ToString::to_string);
    let line = Vec::from_iter(trusted.chain(peers.clone()));
    let (who, it) = match &peers[..] {
        [] => return None,
        [peer] => (format!("{peer} sends"), "that is your own proxy or balancer"),
        _ => (format!("{} send", peers.join(", ")), "those are your own proxies or balancers"),
    };
    let message = format!(
        "{who} forwarded headers, which are dropped, so backends and guards do not see the real client.\n\
         Anyone can send such headers. Only if {it}, put this in the file:\n\
         [trust]\nproxies = {line:?}"
    );
    Some(Problem { source: "forwarded headers".to_owned(), message })
}

fn is_private(peer: IpAddr) -> bool {
    peer.is_loopback()
        || match peer {
            // 100.64.0.0/10 is where some clouds and overlay networks put their balancers.
            IpAddr::V4(ip) => {
                ip.is_private() || ip.is_link_local() || matches!(ip.octets(), [100, 64..128, ..])
            }
            IpAddr::V6(ip) => ip.is_unique_local() || ip.is_unicast_link_local(),
        }
}
