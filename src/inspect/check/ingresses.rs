//! Sorts an Ingress's problems and annotations into what blocks, what differs and what works.

use std::collections::BTreeSet;

use super::differences::{Differences, is_of_nginx};
use super::{Finding, Findings, Manifests, annotations};
use crate::k8s::cluster::Cluster;
use crate::k8s::objects::{Fault, Ingress, Reason};
use crate::k8s::translate::is_canary;
use crate::model::{Host, Key};

pub(super) fn review(
    key: &Key,
    manifests: &Manifests,
    faults: &[&Fault],
    differences: &Differences,
    closed_hosts: &ClosedHosts,
) -> Option<Findings> {
    let ingress = manifests.ingresses.get(key)?;
    let (is_canary, is_of_nginx) = (is_canary(ingress), is_of_nginx(ingress, manifests));
    let (mut findings, mut reported) = (Findings::default(), Vec::new());
    for &fault in faults {
        let finding = Finding::of(fault);
        let are_meaningless = !fault.names().is_empty()
            && fault.names().iter().all(|name| annotations::is_meaningless(name));
        match fault.reason {
            // Each such annotation gets a line of its own, with the note from the table of annotations.
            Reason::IgnoredAnnotation if are_meaningless && !is_canary => continue,
            Reason::IgnoredAnnotation => findings.differs.push(finding),
            Reason::NoMainIngress if !has_main_on_its_hosts(ingress, manifests) => {
                findings.differs.push(finding.saying("its main Ingress is not in the input"));
            }
            _ => findings.blocks.push(finding),
        }
        reported.push(fault);
    }
    findings.differs.dedup();

    for (name, text) in ingress.annotations.iter() {
        let is_reported = reported.iter().any(|fault| fault.is_about(name));
        if !is_reported && !text.trim().is_empty() {
            annotations::describe(name, (is_canary, is_of_nginx), &mut findings);
        }
    }
    if is_of_nginx {
        findings.differs.extend(differences.on(key, ingress));
        findings.blocks.extend(differences.lost_guard(ingress));
    }
    findings.blocks.extend(closed_hosts.blocking(key, ingress));
    Some(findings)
}

/// The hosts that a broken guard closes as a whole, and the Ingresses that have such a guard.
pub(super) struct ClosedHosts<'a>(BTreeSet<(&'a Host, &'a Key)>);

impl<'a> ClosedHosts<'a> {
    pub(super) fn of(cluster: &'a Cluster) -> Self {
        Self(cluster.closed_hosts().collect())
    }

    fn blocking(&self, key: &Key, ingress: &Ingress) -> Vec<Finding> {
        let hosts = hosts(ingress);
        let by_others = self.0.iter().filter(|(host, by)| *by != key && hosts.contains(host));
        let describe = |(host, by): &(&Host, &Key)| {
            let message = format!(
                "{host} answers 503, since the Ingress {by} has a guard of the whole host that cannot be served"
            );
            Finding::of(&Fault::new(Reason::RouteClosed, message))
        };
        by_others.map(describe).collect()
    }
}

fn has_main_on_its_hosts(canary: &Ingress, manifests: &Manifests) -> bool {
    let hosts = hosts(canary);
    let mains = manifests.ingresses.values().filter(|other| !is_canary(other));
    mains.flat_map(|main| &main.paths).any(|path| hosts.contains(&path.matched.host))
}

fn hosts(ingress: &Ingress) -> BTreeSet<&Host> {
    let paths = ingress.paths.iter().filter(|path| !path.matched.is_last_resort());
    paths.map(|path| &path.matched.host).collect()
}
