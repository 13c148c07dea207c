//! Who has each host and path. The oldest wins, so every replica agrees without asking the others.

mod canaries;

use std::collections::BTreeSet;

use self::canaries::Joints;
use super::multi::Multi;
use crate::k8s::objects::{Ingress, Key};
use crate::k8s::translate::is_canary;
use crate::model::{Host, Match};

/// The oldest first, and then by name. The operator's file has no name, and comes before all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    created: i64,
    pub(super) key: Key,
}

impl Rank {
    pub(super) fn of(key: &Key, ingress: &Ingress) -> Self {
        Self { created: ingress.created, key: key.clone() }
    }

    fn file() -> Self {
        Self { created: i64::MIN, key: Key::default() }
    }

    fn describe(&self) -> String {
        if *self == Self::file() {
            "the configuration file".to_owned()
        } else {
            format!("the older Ingress {}", self.key)
        }
    }
}

pub(super) struct Claims {
    share_hosts: bool,
    hosts: Multi<Host, Rank>,
    paths: Multi<Match, Rank>,
    /// The hosts that are claimed only to redirect them. They are among `hosts` too.
    twins: Multi<Host, Rank>,
    joints: Joints,
    file: Vec<Match>,
}

/// What one claimant claims.
struct Stake<'a> {
    hosts: Vec<&'a Host>,
    paths: Vec<&'a Match>,
    twins: Vec<Host>,
    /// Its paths on these give way to any Ingress that names the host itself.
    aliases: &'a [Host],
}

impl<'a> Stake<'a> {
    fn of(ingress: &'a Ingress) -> Self {
        Self {
            hosts: ingress.hosts().collect(),
            paths: ingress.paths.iter().map(|path| &path.matched).collect(),
            twins: ingress.www_hosts.iter().filter_map(Host::www_twin).collect(),
            aliases: ingress
                .shaped
                .as_ref()
                .and_then(|it| it.aliases.as_ref())
                .map_or(&[], |it| &it.names),
        }
    }

    fn of_file(matches: &'a [Match]) -> Self {
        let hosts = matches.iter().map(|matched| &matched.host).filter(|host| **host != Host::Any);
        Self {
            hosts: hosts.collect(),
            paths: matches.iter().collect(),
            twins: Vec::new(),
            aliases: &[],
        }
    }
}

fn claim(matched: &Match) -> Match {
    Match { path: matched.path.claim(), ..matched.clone() }
}

impl Claims {
    pub(super) fn new(share_hosts: bool) -> Self {
        let (hosts, paths, twins, joints, file) = Default::default();
        Self { share_hosts, hosts, paths, twins, joints, file }
    }

    pub(super) fn replace(
        &mut self,
        key: &Key,
        old: Option<&Ingress>,
        new: Option<&Ingress>,
        stale: &mut BTreeSet<Key>,
    ) {
        for (ingress, add) in [(old, false), (new, true)] {
            let Some(ingress) = ingress else { continue };
            let rank = Rank::of(key, ingress);
            if is_canary(ingress) {
                self.joints.set_canary(&rank, ingress, add);
                stale.extend(self.mains(ingress));
            } else {
                self.change(&rank, &Stake::of(ingress), add, stale);
                // Only now, so that the canaries which it leaves were still found.
                self.joints.set_main(&rank, ingress, add);
            }
        }
    }

    pub(super) fn set_file(&mut self, matches: &[Match], stale: &mut BTreeSet<Key>) {
        if self.file != matches {
            let old = std::mem::replace(&mut self.file, matches.to_vec());
            self.change(&Rank::file(), &Stake::of_file(&old), false, stale);
            self.change(&Rank::file(), &Stake::of_file(matches), true, stale);
        }
    }

    /// Adds or withdraws a stake, and marks those whom that concerns.
    fn change(&mut self, rank: &Rank, stake: &Stake, add: bool, stale: &mut BTreeSet<Key>) {
        let mut mark = |ranks: &[Rank]| stale.extend(ranks.iter().map(|rank| rank.key.clone()));
        stake.twins.iter().for_each(|twin| self.twins.set(twin, rank, add));
        for host in stake.hosts.iter().copied().chain(&stake.twins) {
            let was_first = self.hosts.get(host).first() == Some(rank);
            self.hosts.set(host, rank, add);
            mark(self.twins.get(host));
            if was_first || self.hosts.get(host).first() == Some(rank) {
                mark(self.hosts.get(host));
                if matches!(host, Host::Wildcard(_)) {
                    let covered = self
                        .hosts
                        .iter()
                        .filter(|(other, _)| other.wildcard().as_ref() == Some(host));
                    covered.for_each(|(_, ranks)| mark(ranks));
                }
            }
        }
        let last = Rank { created: i64::MAX, ..rank.clone() };
        for &matched in &stake.paths {
            let rank = if stake.aliases.contains(&matched.host) { &last } else { rank };
            let had_it = self.winner(matched) == Some(rank);
            self.paths.set(&claim(matched), rank, add);
            // Where a host changed hands, the first in line need not be the winner any more.
            if had_it || self.winner(matched) == Some(rank) || matched.host != Host::Any {
                stale.extend(self.paths.get(&claim(matched)).iter().map(|rank| rank.key.clone()));
                stale.extend(self.canaries(matched).into_iter().cloned());
            }
        }
    }

    /// Whether a namespace may use a host. An older wildcard keeps the hosts under it.
    pub(super) fn check_host(&self, namespace: &str, host: &Host) -> Result<(), String> {
        let claimed =
            [Some(host), host.wildcard().as_ref()].map(|host| self.hosts.get(host?).first());
        match claimed.into_iter().flatten().min() {
            Some(owner) if !self.share_hosts && *owner.key.namespace != *namespace => {
                Err(format!("the host {host} belongs to {}", owner.describe()))
            }
            _ => Ok(()),
        }
    }

    /// Whether this Ingress is the one to serve a path.
    pub(super) fn check_path(&self, key: &Key, matched: &Match) -> Result<(), String> {
        self.check_host(&key.namespace, &matched.host)?;
        match self.winner(matched) {
            Some(winner) if winner.key != *key => {
                Err(format!("{matched} is served by {}", winner.describe()))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn winner(&self, matched: &Match) -> Option<&Rank> {
        self.paths
            .get(&claim(matched))
            .iter()
            .find(|rank| self.check_host(&rank.key.namespace, &matched.host).is_ok())
    }

    pub(super) fn is_twin(&self, key: &Key, host: &Host) -> bool {
        self.twins.get(host).iter().any(|rank| rank.key == *key)
    }

    /// `has_paths` says whether an Ingress has any on the twin.
    pub(super) fn check_twin(
        &self,
        key: &Key,
        twin: &Host,
        has_paths: impl Fn(&Key) -> bool,
    ) -> Result<(), String> {
        self.check_host(&key.namespace, twin)?;
        let routed = self
            .hosts
            .get(twin)
            .iter()
            .filter(|rank| **rank == Rank::file() || has_paths(&rank.key));
        let mut claimants = routed.chain(self.twins.get(twin));
        match claimants.find(|rank| self.check_host(&rank.key.namespace, twin).is_ok()) {
            Some(first) if first.key != *key => Err(format!("{twin} is served already")),
            _ => Ok(()),
        }
    }
}
