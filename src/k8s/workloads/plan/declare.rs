//! Which revision is the baseline, and which the canary.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Declaration, Snapshot};
use crate::k8s::objects::workloads::{ReplicaSet, Workload, WorkloadSpec};
use crate::model::{Name, Origin, Release, Rollout};
use crate::rollout::{Fleet, Stage, State};

const OVERRAN: &str = "it was rolled back, but replaced every old pod while Splitway was away";

impl Snapshot<'_> {
    /// The workload's release. `None` without the annotation, and until the workload has a revision.
    pub(crate) fn declare(&self) -> Option<Declaration> {
        let settings = self.settings?;
        let wanted = self.wanted_revision();
        let id = |revision: &Name| match self.stored.filter(|_| !self.is_annotated) {
            Some(stored) => stored.id.clone(),
            None => settings.id(&format!("{}/{revision}", self.object.key.name)),
        };
        // A canary with traffic leaves before the next one starts, or its users would flood the baseline.
        let outgoing = self.stored.filter(|stored| match wanted {
            _ if stored.stage == Stage::Removing => false,
            Some(wanted) if id(wanted) == stored.id => false,
            // The baseline and the canary were both replaced while Splitway was away.
            Some(_) if !self.can_serve(&stored.baseline) && !self.can_serve(&stored.canary) => {
                false
            }
            Some(_) => stored.stage != Stage::Promoted && stored.may_have_canary_traffic(),
            None => true,
        });
        let (id, to) = match outgoing {
            Some(stored) => (stored.id.clone(), &stored.canary),
            None => wanted.or_else(|| self.most_ready(None)).map(|to| (id(to), to))?,
        };
        let fleet = Fleet { is_superseded: outgoing.is_some(), ..self.fleet(settings, to) };
        let (from, origin) = self.baseline(&id, to);
        let (settings, titles) = (settings.clone(), self.titles(from, to));
        let release = Release { settings, id, from: from.clone(), to: to.clone(), origin, titles };
        Some(Declaration { release, fleet })
    }

    /// The revision of the template. A paused Deployment makes none for a new template.
    pub(crate) fn wanted_revision(&self) -> Option<&Name> {
        match &self.workload.spec {
            WorkloadSpec::StatefulSet(spec) => spec.update_revision.as_ref(),
            WorkloadSpec::Deployment(spec) => {
                let same = self.sets.iter().filter(|set| set.template == spec.template);
                // A marked ReplicaSet with no pods may have been replaced by a twin.
                let is_replaced = |set: &ReplicaSet| set.is_marked && set.replicas == 0;
                Some(&same.min_by_key(|set| (is_replaced(set), set.created, &set.name))?.revision)
            }
        }
    }

    fn baseline<'a>(&'a self, id: &str, to: &'a Name) -> (&'a Name, Origin) {
        let same_run =
            self.stored.filter(|stored| stored.id == id && stored.stage != Stage::Removing);
        let known = match same_run {
            Some(stored) if stored.serving() == to => return (&stored.baseline, Origin::Workload),
            Some(stored) => Some(&stored.baseline),
            None => self.stored.filter(|it| it.stage != Stage::Removing).map(|it| it.serving()),
        };
        if known == Some(to) {
            return (to, Origin::Workload);
        }
        // With nothing on record, a revision that has most of the ready pods is past judging.
        if known.is_none() && !self.workload.is_held && self.most_ready(None) == Some(to) {
            return (to, Origin::Workload);
        }
        let from =
            known.filter(|known| self.can_serve(known)).or_else(|| self.most_ready(Some(to)));
        let Some(from) = from else {
            return match same_run.and(self.rollback()) {
                Some(rollback) if self.ready_pods(to) == 0 => {
                    (&rollback.baseline, Origin::Workload)
                }
                Some(_) => (to, Origin::Unjudged(OVERRAN)),
                _ if self.stored.is_some() => {
                    (to, Origin::Unjudged("no pod of the old revision was left"))
                }
                _ => (to, Origin::Workload),
            };
        };
        let stage = same_run.map(|stored| stored.stage);
        match self.why_unjudged([from, to], stage) {
            Some(why) => (to, Origin::Unjudged(why)),
            None if stage.is_none_or(Stage::is_open) && self.goes_back(from, to) => {
                (from, Origin::Return)
            }
            None => (from, Origin::Workload),
        }
    }

    pub(super) fn goes_back(&self, from: &Name, to: &Name) -> bool {
        from != to && self.stored.is_some_and(|stored| stored.was_good(to))
    }

    /// Whether the revision has pods, or Splitway holds the workload and can bring them back.
    pub(super) fn can_serve(&self, revision: &Name) -> bool {
        let set = self.set_of(revision);
        let is_kept = match &self.workload.spec {
            WorkloadSpec::Deployment(_) => {
                let is_its_baseline =
                    |it: &State| it.baseline == *revision && it.stage != Stage::Promoted;
                let serves_nothing = !self.pods.iter().any(|pod| pod.is_ready());
                set.is_some()
                    && self.stored.is_some_and(is_its_baseline)
                    && (serves_nothing || self.workload.is_held)
            }
            WorkloadSpec::StatefulSet(spec) => self.workload.is_held && spec.partition > 0,
        };
        is_kept
            || set.is_some_and(|set| set.replicas > 0)
            || self.staying(revision).next().is_some()
    }

    fn most_ready(&self, but: Option<&Name>) -> Option<&Name> {
        let staying = self.pods.iter().filter(|pod| !pod.is_leaving && Some(&pod.revision) != but);
        let mut revisions = BTreeMap::<_, (u32, Reverse<i64>)>::new();
        for pod in staying {
            let (ready, oldest) =
                revisions.entry(&pod.revision).or_insert((0, Reverse(pod.created)));
            (*ready, *oldest) =
                (*ready + u32::from(pod.is_ready()), Reverse(pod.created).max(*oldest));
        }
        revisions.into_iter().max_by_key(|(_, rank)| *rank).map(|(revision, _)| revision)
    }

    fn fleet(&self, settings: &Rollout, canary: &Name) -> Fleet {
        let Workload { replicas, update, .. } = *self.workload;
        let (surges, slack, is_paused, patience) = match &self.workload.spec {
            WorkloadSpec::Deployment(spec) => match spec.strategy.fenceposts(replicas) {
                (0, unavailable) => (false, unavailable, spec.paused_by_user, spec.deadline),
                (surge, _) => (true, surge, spec.paused_by_user, spec.deadline),
            },
            WorkloadSpec::StatefulSet(spec) => {
                (false, settings.max_unavailable(replicas), spec.partitioned_by_user, None)
            }
        };
        let keeps_baseline = surges && !settings.shrink_stable;
        let most_old = match &self.workload.spec {
            WorkloadSpec::Deployment(spec) => spec.most_old(replicas),
            WorkloadSpec::StatefulSet(_) => replicas,
        };
        Fleet {
            replicas,
            most_old,
            most: (replicas.saturating_sub(u32::from(!surges))).max(1),
            slack: if keeps_baseline { replicas } else { slack }.max(1),
            is_paused,
            is_superseded: false,
            keeps_baseline,
            is_replacing: !self.staying(canary).any(|pod| pod.is_up || pod.has_failed),
            patience,
            update,
        }
    }
}
