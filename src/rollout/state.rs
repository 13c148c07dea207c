//! Where a rollout stands. This is what is stored, so a change of shape needs a new format version.

use serde::{Deserialize, Serialize};

use super::Answer;
use super::fleet::Sizing;
use crate::model::{Name, Origin, Percent, Release};

const MOST_DECISIONS: usize = 20;
const MOST_FORMER: usize = 32;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct State {
    pub(crate) id: String,
    /// Tells one attempt from the next, and keys the hashes of users. 0 until a machine has it.
    pub(crate) run: u32,
    /// Rises with each change of traffic, so that a replica can say which one it has applied.
    pub(crate) epoch: u32,
    /// The declared variant whose traffic is divided.
    pub(crate) from: Name,
    /// `from`, or what was last promoted in its place.
    pub(crate) baseline: Name,
    pub(crate) canary: Name,
    /// Earlier baselines. A route that declares one of them has only not caught up.
    pub(crate) former: Vec<Name>,
    pub(crate) stage: Stage,
    /// The steps as last declared, for readers that cannot see the declaration.
    pub(crate) steps: Vec<Percent>,
    /// The weight of the step that it has reached.
    pub(crate) step: Option<Percent>,
    /// When that step or the present phase began, in Unix seconds. It is only ever shown.
    pub(crate) since: i64,
    pub(crate) paused: bool,
    /// A person has said `promote`.
    pub(crate) forced: bool,
    /// The webhooks of the end are done with.
    pub(crate) notified: bool,
    /// To the last order.
    pub(crate) answer: Option<Answer>,
    /// The latest comes last.
    pub(crate) decisions: Vec<Decision>,
    pub(crate) progress: Progress,
    /// Only a workload has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sizing: Option<Sizing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// No traffic yet.
    Starting,
    /// The step's weight is on its way to the replicas.
    Applying,
    Observing,
    AwaitingApproval,
    /// The step has passed, and what follows it is not ready.
    Preparing,
    /// All traffic is on its way to the canary.
    Promoting,
    Promoted,
    RolledBack(Cause),
    /// It is no longer declared. `baseline` stands by until `from` can serve.
    Removing,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    Errors,
    Slow,
    Webhook,
    Check,
    /// This is no verdict on the canary.
    Deadline,
    Aborted,
    /// Nor is this: the workload was changed again.
    Superseded,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Decision {
    /// In Unix seconds.
    pub(crate) at: i64,
    pub(crate) kind: Kind,
    pub(crate) sentence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Started,
    Stepped,
    AwaitingApproval,
    Approved,
    Paused,
    Resumed,
    Promoting,
    Promoted,
    RolledBack,
    Removed,
    PromotionUndone,
    WebhookFailed,
    NotJudged,
    /// A workload's rollout was removed, and an unproven revision goes out.
    Released,
}

/// What changes every second. Losing a few seconds of it does no harm.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Progress {
    /// Seconds that count against the deadline. They are counted, so no two clocks need agree.
    pub(crate) waited: u64,
    /// Seconds that count towards `min_step`.
    pub(crate) observed: u64,
    /// Follows "waiting for".
    pub(crate) waiting: Option<String>,
    pub(crate) stuck: bool,
    pub(crate) evidence: Evidence,
}

/// The requests of the present step, over all replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Evidence {
    pub(crate) canary: Seen,
    pub(crate) baseline: Seen,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Seen {
    pub(crate) requests: u64,
    pub(crate) errors: u64,
    pub(crate) slow: u64,
}

impl Stage {
    /// It may still go either way.
    pub(crate) fn is_open(self) -> bool {
        !matches!(self, Self::Promoted | Self::RolledBack(_) | Self::Removing)
    }
}

impl Kind {
    /// The reason of its Kubernetes Event.
    pub(crate) fn reason(self) -> String {
        format!("Rollout{self:?}")
    }

    pub(crate) fn is_warning(self) -> bool {
        matches!(
            self,
            Self::RolledBack
                | Self::PromotionUndone
                | Self::WebhookFailed
                | Self::NotJudged
                | Self::Released
        )
    }
}

impl State {
    /// What `stored` amounts to under this declaration. Replicas see a declaration before the state
    /// that answers it, and must all route alike meanwhile.
    pub(crate) fn under(stored: Option<&Self>, release: &Release) -> Self {
        let mut state = match stored {
            Some(stored) if stored.id == release.id && stored.stage != Stage::Removing => {
                stored.clone()
            }
            _ => Self::afresh(stored, release),
        };
        if release.origin != Origin::Route || !state.knows(&release.from) {
            state.baseline = release.from.clone();
        }
        state.from = release.from.clone();
        state.steps = release.settings.steps.iter().map(|step| step.weight).collect();
        state
    }

    pub(super) fn afresh(before: Option<&Self>, release: &Release) -> Self {
        let answer = before.and_then(|before| before.answer.clone());
        let before = before.filter(|it| release.origin != Origin::Route || it.knows(&release.from));
        let mut former = before.map(|before| before.former.clone()).unwrap_or_default();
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
        Self {
            id: release.id.clone(),
            run: 0,
            epoch: 0,
            from: release.from.clone(),
            baseline: baseline.unwrap_or(&release.from).clone(),
            canary: release.to.clone(),
            former,
            stage: Stage::Starting,
            steps: release.settings.steps.iter().map(|step| step.weight).collect(),
            step: None,
            since: 0,
            paused: false,
            forced: false,
            notified: false,
            answer,
            decisions: Vec::new(),
            progress: Progress::default(),
            sizing: (release.origin != Origin::Route).then(Sizing::default),
        }
    }

    /// The same where the rollout is no longer declared, and the route means `declared`.
    pub(crate) fn removed(&self, declared: &Name) -> Self {
        let may_stand_by = self.stage.is_open() && self.weight() > Percent::NONE;
        let baseline = match self.serving() {
            _ if self.sizing.is_some() => declared,
            serving if serving == declared && may_stand_by => &self.canary,
            serving => serving,
        };
        let (from, baseline) = (declared.clone(), baseline.clone());
        Self { from, baseline, stage: Stage::Removing, paused: false, ..self.clone() }
    }

    /// It was removed midway, and its canary stands by.
    fn has_unproven_standby(&self) -> bool {
        self.stage == Stage::Removing
            && self.baseline == self.canary
            && !self.decisions.iter().any(|decision| decision.kind == Kind::Promoting)
    }

    fn knows(&self, declared: &Name) -> bool {
        [&self.from, &self.baseline, self.serving()].contains(&declared)
            || self.former.contains(declared)
    }

    /// Where the users go who are not trying anything.
    pub(crate) fn serving(&self) -> &Name {
        match self.stage {
            Stage::Promoting | Stage::Promoted => &self.canary,
            _ => &self.baseline,
        }
    }

    /// The canary's share of the divided traffic.
    pub(crate) fn weight(&self) -> Percent {
        let between = self.sizing.and_then(|sizing| sizing.between);
        match self.stage {
            Stage::Promoting | Stage::Promoted => Percent::ALL,
            Stage::Removing => Percent::NONE,
            Stage::RolledBack(_) => between.unwrap_or_default(),
            _ => between.or(self.step).unwrap_or_default(),
        }
    }

    /// As far as a workload's pods can know: some replica may be behind.
    pub(crate) fn may_have_canary_traffic(&self) -> bool {
        self.weight().max(self.sizing.unwrap_or_default().confirmed) > Percent::NONE
    }

    /// Its traffic will change without anyone's asking, so the replicas must report.
    pub(crate) fn is_moving(&self) -> bool {
        self.stage.is_open()
            || matches!(self.stage, Stage::RolledBack(_)) && self.may_have_canary_traffic()
    }

    /// The baseline that came before this one.
    pub(crate) fn last_good_before(&self, baseline: &Name) -> Option<&Name> {
        let known = self.former.iter().chain([&self.baseline]).filter(|_| !self.went_back());
        known.rev().find(|name| *name != baseline)
    }

    /// A workload has returned to an earlier revision, which speaks against the one that it left.
    fn went_back(&self) -> bool {
        self.sizing.is_some()
            && self.stage == Stage::Promoted
            && self.baseline != self.canary
            && self.former.contains(&self.canary)
    }

    /// Whether the two differ in more than progress.
    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        *self != Self { progress: self.progress.clone(), ..other.clone() }
    }

    pub(super) fn record(&mut self, decision: Decision) {
        self.decisions.push(decision);
        self.decisions.drain(..self.decisions.len().saturating_sub(MOST_DECISIONS));
    }
}
