//! Which of a Service's endpoints get requests.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use super::Backends;
use crate::k8s::objects::{PodRef, Readiness, Service, ServicePort};
use crate::model::Key;

impl Backends {
    pub(super) fn endpoints(
        &self,
        key: &Key,
        service: &Service,
        port: &ServicePort,
    ) -> impl Iterator<Item = (Endpoint, Option<&PodRef>)> + Clone {
        let slices = self.services.slices(key).iter().filter_map(|slice| self.slices.get(slice));
        let with_port = slices.filter_map(|slice| {
            Some((slice, slice.ports.iter().find(|(name, _)| *name == port.name)?.1))
        });
        with_port.flat_map(|(slice, port)| {
            let prefers_ipv6 = service.prefers_ipv6;
            slice.endpoints.iter().enumerate().map(move |(index, &(ip, readiness))| {
                let (address, is_second_family) =
                    (SocketAddr::new(ip, port), ip.is_ipv6() != prefers_ipv6);
                let pod = slice.pods.get(index).and_then(Option::as_ref);
                (Endpoint { address, readiness, is_second_family }, pod)
            })
        })
    }
}

/// A dual-stack pod is listed twice, so only one family is ever taken.
#[derive(Clone, Copy)]
pub(super) struct Endpoint {
    address: SocketAddr,
    pub(super) readiness: Readiness,
    is_second_family: bool,
}

impl Endpoint {
    /// Lower is better.
    fn rank(self) -> (Readiness, bool) {
        (self.readiness, self.is_second_family)
    }
}

/// The ready pods or, as kube-proxy does when there is none, those that still serve while they terminate.
pub(super) fn addresses(endpoints: impl Iterator<Item = Endpoint> + Clone) -> Vec<SocketAddr> {
    let serving = endpoints.filter(|it| it.readiness != Readiness::Unready);
    let best = serving.clone().map(Endpoint::rank).min();
    serving.filter(|it| Some(it.rank()) == best).map(|it| it.address).collect()
}

/// How many pods are ready, and how many are not terminating. One that is in two slices counts once.
pub(super) fn readiness(endpoints: impl Iterator<Item = Endpoint> + Clone) -> (u32, u32) {
    let staying = endpoints.filter(|it| it.readiness != Readiness::Leaving);
    let family = staying.clone().map(Endpoint::rank).min().map(|(_, family)| family);
    let count = |worst| {
        let own = staying.clone().filter(|it| Some(it.is_second_family) == family);
        let pods = BTreeSet::from_iter(own.filter(|it| it.readiness <= worst).map(|it| it.address));
        pods.len().try_into().unwrap_or(u32::MAX)
    };
    (count(Readiness::Ready), count(Readiness::Unready))
}
