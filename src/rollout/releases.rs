//! How one release follows another: what a new declaration, or its removal, makes of the stored state.

use super::fleet::Sizing;
use super::state::Progress;
use super::{Promotion, Stage, State};
use crate::model::{Name, Origin, Percent, Release};

const MOST_FORMER: usize = 32;

impl State {
    /// The state to route by, given what is stored and what is declared. Replicas see a declaration
    /// before the leader stores a state for it, and must all route alike meanwhile.
    pub(crate) fn under(stored: Option<&Self>, release: &Release) -> Self {
        let mut state = match stored {
            Some(stored) if stored.id == release.id && stored.stage != Stage::Removing => {
                stored.clone()
            }
            _ => Self::afresh(stored, release),
        };
        if release.origin != Origin::Route || !state.knows(&release.from) {
            (state.baseline, state.previous) = (release.from.clone(), None);
        }
        // An older copy of the file may yet be deployed, and must not bring back what was undone.
        let leaves_undone = release.origin == Origin::Route
            && state.stage.is_rolled_back()
            && state.from == state.canary
            && release.from != state.from;
        if leaves_undone && !state.former.contains(&state.canary) {
            state.former.push(state.canary.clone());
        }
        state.from = release.from.clone();
        for (revision, title) in &release.titles {
            state.titles.entry(revision.clone()).or_insert_with(|| title.clone());
        }
        // A command cannot see the operator's default steps, so it keeps those that were stored.
        if let Some(steps) = &release.settings.steps {
            state.steps = steps.iter().map(|step| step.weight).collect();
        }
        state
    }

    /// The state of a new run, which inherits the baseline that `before` has proven.
    pub(super) fn afresh(before: Option<&Self>, release: &Release) -> Self {
        let answer = before.and_then(|before| before.answer.clone());
        let before = before.filter(|it| release.origin != Origin::Route || it.knows(&release.from));
        let mut former = before.map(|before| before.credited().to_vec()).unwrap_or_default();
        for name in before.iter().flat_map(|it| [&it.from, &it.baseline, it.serving()]) {
            former.retain(|other| other != name);
            former.push(name.clone());
        }
        if let Some(before) = before.filter(|before| before.went_back()) {
            former.retain(|name| *name != before.baseline);
        }
        former.drain(..former.len().saturating_sub(MOST_FORMER));
        let proven = before.filter(|before| !before.has_unproven_standby());
        let baseline = proven.map(|before| match before.stage {
            // A new revision behind the name that was just promoted cannot be its own baseline.
            Stage::Promoted if before.canary == release.to && release.from != release.to => {
                &before.baseline
            }
            _ => before.serving(),
        });
        let baseline = baseline.unwrap_or(&release.from).clone();
        let previous = proven.and_then(|before| match before.baseline == baseline {
            true => before.previous.clone(),
            false => {
                Some(Promotion { replaced: before.baseline.clone(), release: before.release_key() })
            }
        });
        // With two backends that take turns, the old version has made way for this canary.
        let previous =
            previous.filter(|it| release.origin == Origin::Route && it.replaced != release.to);
        Self {
            id: release.id.clone(),
            run: 0,
            epoch: 0,
            from: release.from.clone(),
            baseline,
            canary: release.to.clone(),
            former,
            stage: Stage::Starting,
            steps: release.settings.steps().iter().map(|step| step.weight).collect(),
            step: None,
            since: 0,
            paused: false,
            forced: false,
            notified: false,
            answer,
            decisions: Vec::new(),
            progress: Progress::default(),
            sizing: (release.origin != Origin::Route).then(Sizing::default),
            titles: release.titles.clone(),
            changed: Vec::new(),
            bake: None,
            previous,
            joined: None,
            orders: Vec::new(),
        }
    }

    /// The promotion that `undo` goes back on. It is the same whatever a later release is doing.
    pub(crate) fn last_promotion(&self) -> Option<Promotion> {
        match self.stage {
            _ if self.sizing.is_some() => None,
            Stage::Promoting | Stage::Promoted if self.baseline != self.canary => {
                Some(Promotion { replaced: self.baseline.clone(), release: self.release_key() })
            }
            Stage::Removing => None,
            _ => self.previous.clone(),
        }
    }

    /// The state to route by once the rollout is no longer declared and the route means `declared`.
    pub(crate) fn removed(&self, declared: &Name) -> Self {
        let may_stand_by = self.stage.is_open() && self.weight() > Percent::NONE;
        let baseline = match self.serving() {
            _ if self.sizing.is_some() => declared,
            serving if serving == declared && may_stand_by => &self.canary,
            serving => serving,
        };
        let (from, baseline) = (declared.clone(), baseline.clone());
        Self { from, baseline, stage: Stage::Removing, paused: false, bake: None, ..self.clone() }
    }

    /// True if the rollout was removed midway, so that `baseline` names its unproven canary.
    fn has_unproven_standby(&self) -> bool {
        self.stage == Stage::Removing && self.baseline == self.canary && !self.was_promoted()
    }

    fn knows(&self, declared: &Name) -> bool {
        [&self.from, &self.baseline, self.serving()].contains(&declared)
            || self.former.contains(declared)
    }

    /// Whether a workload's revision has been its baseline, and was not left by going back past it.
    pub(crate) fn was_good(&self, revision: &Name) -> bool {
        self.credited().contains(revision) || self.baseline == *revision && !self.went_back()
    }

    /// The former baselines, without those that going back has discredited.
    fn credited(&self) -> &[Name] {
        let back = self.former.iter().position(|it| *it == self.canary && self.went_back());
        &self.former[..back.unwrap_or(self.former.len())]
    }

    /// True if a workload returned to an earlier revision, which discredits the one that it left.
    fn went_back(&self) -> bool {
        self.sizing.is_some()
            && self.stage == Stage::Promoted
            && self.baseline != self.canary
            && self.former.contains(&self.canary)
    }
}
