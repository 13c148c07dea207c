//! Rollouts that are one release: those of one backend, and those of one `group`.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::machine::Rise;
use super::{Machine, Stage, State};
use crate::model::Name;

/// One declared rollout.
pub(crate) struct Member<'a> {
    pub(crate) name: &'a Name,
    /// Its namespace, or `None` for a route of the file. Tenants share no release.
    pub(crate) tenant: Option<&'a str>,
    pub(crate) group: Option<&'a Name>,
    pub(crate) machine: &'a mut Machine,
}

/// What makes two rollouts of one tenant one release.
#[derive(PartialEq, Eq, Hash)]
enum Tie {
    /// A backend and its revision. This also ties a newcomer to a bake or a rollback.
    Version(String, Option<String>),
    Backend(String),
    Group(Name),
}

impl Member<'_> {
    fn ties(&self) -> Vec<Tie> {
        let State { id, canary, stage, sizing, joined, .. } = self.machine.state();
        // Two ports of one Service are one backend.
        let backend = || canary.split(':').next().unwrap_or_default().to_owned();
        let revision = || id.split_once('/').map(|(_, revision)| revision.to_owned());
        let (is_open, is_by_backend) = (stage.is_open(), sizing.is_none() && joined.is_some());
        let ties = [
            (is_by_backend && (self.machine.state().is_judged() || stage.is_rolled_back()))
                .then(|| Tie::Version(backend(), revision())),
            (is_by_backend && is_open).then(|| Tie::Backend(backend())),
            self.group.filter(|_| is_open).cloned().map(Tie::Group),
        ];
        ties.into_iter().flatten().collect()
    }
}

/// Gives the rollouts that are tied, directly or through others, one release key.
pub(crate) fn join(members: &mut [Member]) {
    // The key of a rollout that has users decides who they are, so it is the one that is kept.
    members.sort_by_key(|member| {
        let state = member.machine.state();
        Reverse((state.stage.is_rolled_back(), state.step))
    });
    let mut leaders = Vec::from_iter(0..members.len());
    let find = |leaders: &[usize], mut index: usize| {
        while leaders[index] != index {
            index = leaders[index];
        }
        index
    };
    let mut first_with = HashMap::new();
    for (index, member) in members.iter().enumerate() {
        for tie in member.ties() {
            let first = *first_with.entry((member.tenant, tie)).or_insert(index);
            let [one, other] = [first, index].map(|it| find(&leaders, it));
            leaders[one.max(other)] = one.min(other);
        }
    }
    for index in 0..members.len() {
        let key = members[find(&leaders, index)].machine.state().release_key();
        members[index].machine.join(key);
    }
}

/// Lets those rise that are ready to. A step waits for the group, and a promotion for the whole release.
pub(crate) fn rise_together(members: &mut [Member]) {
    let (mut last, mut rolled_back) = (HashMap::new(), HashMap::new());
    for Member { name, tenant, group, machine } in members.iter() {
        let state = machine.state();
        if let Some(group) = group.filter(|_| state.stage.is_rolled_back()) {
            rolled_back.insert((*tenant, group), *name);
        } else if state.stage.is_open() && state.stage != Stage::Promoting {
            let reached = if state.stage == Stage::Baking {
                Some(Rise::Bake)
            } else {
                state.step.map(Rise::Step)
            };
            let own = (machine.ready_for().or(reached), *name);
            for scope in [None].into_iter().chain(group.map(Some)) {
                let least = last.entry((*tenant, state.release_key(), scope)).or_insert(own);
                *least = own.min(*least);
            }
        }
    }
    for Member { tenant, group, machine, .. } in members {
        let Some(rise) = machine.ready_for() else { continue };
        let scope = if rise >= Rise::Bake { Some(None) } else { group.map(Some) };
        let least =
            scope.and_then(|scope| last.get(&(*tenant, machine.state().release_key(), scope)));
        // A workload's bake and a route's promotion both give the canary all traffic.
        let laggard = least.filter(|(reached, _)| *reached < Some(rise.min(Rise::Bake)));
        // A newcomer waits instead of sharing the rollback, since the member's own fix may be on its way.
        match (group.and_then(|group| rolled_back.get(&(*tenant, group))), laggard) {
            (Some(member), _) => machine.wait_for(format!("a new release or a `retry` of `{member}`, which is in its group and was rolled back")),
            (None, Some((_, partner))) => machine.wait_for(format!("`{partner}`, which is a part of the same release")),
            (None, None) => machine.rise(),
        }
    }
}
