//! Who has each host and path. The oldest wins, so every replica agrees without asking the others.

use std::collections::BTreeSet;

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
    canaries: Multi<Match, Rank>,
    file: Vec<Match>,
}

/// What one claimant claims.
#[derive(Default)]
struct Stake<'a> {
    hosts: Vec<&'a Host>,
    paths: Vec<&'a Match>,
    canary: bool,
}

impl<'a> Stake<'a> {
    fn of(ingress: &'a Ingress) -> Self {
        let canary = is_canary(ingress);
        let hosts = ingress.hosts().filter(|_| !canary).collect();
        Self { hosts, paths: ingress.paths.iter().map(|path| &path.matched).collect(), canary }
    }

    fn of_file(matches: &'a [Match]) -> Self {
        let hosts = matches.iter().map(|matched| &matched.host).filter(|host| **host != Host::Any);
        Self { hosts: hosts.collect(), paths: matches.iter().collect(), canary: false }
    }
}

impl Claims {
    pub(super) fn new(share_hosts: bool) -> Self {
        let (hosts, paths, canaries, file) = Default::default();
        Self { share_hosts, hosts, paths, canaries, file }
    }

    pub(super) fn replace(
        &mut self,
        key: &Key,
        old: Option<&Ingress>,
        new: Option<&Ingress>,
        stale: &mut BTreeSet<Key>,
    ) {
        for (ingress, add) in [(old, false), (new, true)] {
            if let Some(ingress) = ingress {
                self.change(&Rank::of(key, ingress), &Stake::of(ingress), add, stale);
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
        for &host in &stake.hosts {
            let was_first = self.hosts.get(host).first() == Some(rank);
            if add {
                self.hosts.insert(host, rank)
            } else {
                self.hosts.remove(host, rank)
            }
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
        for &matched in &stake.paths {
            let had_it = self.winner(matched) == Some(rank);
            let claims = if stake.canary { &mut self.canaries } else { &mut self.paths };
            if add {
                claims.insert(matched, rank)
            } else {
                claims.remove(matched, rank)
            }
            // Where a host changed hands, the first in line need not be the winner any more.
            if stake.canary
                || had_it
                || self.winner(matched) == Some(rank)
                || matched.host != Host::Any
            {
                mark(self.paths.get(matched));
                mark(self.canaries.get(matched));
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
            .get(matched)
            .iter()
            .find(|rank| self.check_host(&rank.key.namespace, &matched.host).is_ok())
    }

    /// The oldest first.
    pub(super) fn canaries(&self, matched: &Match) -> impl Iterator<Item = &Key> + use<'_> {
        self.canaries.get(matched).iter().map(|rank| &rank.key)
    }
}
