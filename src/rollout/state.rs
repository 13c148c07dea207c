//! Where a rollout stands. This is what is stored, so a change of shape needs a new format version.

use serde::{Deserialize, Serialize};

use super::fleet::Sizing;
use super::{Answer, Given};
use crate::model::{Name, Percent, Titles};

const MOST_DECISIONS: usize = 20;
/// What a promoted canary keeps while it is compared with the baseline again.
const WHILE_COMPARING: Percent = Percent::whole(75);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct State {
    pub(crate) id: String,
    /// Tells one attempt from the next, and keys the hashes of users. 0 until a machine starts it.
    pub(crate) run: u32,
    /// Rises with each change of traffic, so that a replica can say which one it has applied.
    pub(crate) epoch: u32,
    /// The declared variant whose traffic is divided.
    pub(crate) from: Name,
    /// `from`, or what was last promoted in its place.
    pub(crate) baseline: Name,
    pub(crate) canary: Name,
    /// Earlier baselines. A route that still declares one of them does not undo later promotions.
    pub(crate) former: Vec<Name>,
    pub(crate) stage: Stage,
    /// The steps as last declared, for readers that cannot see the declaration.
    pub(crate) steps: Vec<Percent>,
    /// The weight of the step that the rollout has reached.
    pub(crate) step: Option<Percent>,
    /// When the step or phase began, in Unix seconds. It is for display, and decides nothing.
    pub(crate) since: i64,
    pub(crate) paused: bool,
    /// A person has said `promote`.
    pub(crate) forced: bool,
    /// The `end` webhooks have passed, or have used up their tries.
    pub(crate) notified: bool,
    /// The answer to the last order.
    pub(crate) answer: Option<Answer>,
    /// The most recent decisions, oldest first.
    pub(crate) decisions: Vec<Decision>,
    pub(crate) progress: Progress,
    /// `Some` exactly if the rollout is a workload's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sizing: Option<Sizing>,
    #[serde(default, skip_serializing_if = "Titles::is_empty")]
    pub(crate) titles: Titles,
    /// The ConfigMaps and Secrets that changed with a workload's release, each as "the KIND `NAME`".
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) changed: Vec<String>,
    /// `Some` for `bake` after a route's verdict, while the side that lost still stands by, and in
    /// [`Stage::Baking`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) bake: Option<Bake>,
    /// The promotion of `baseline`, unless that has been undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) previous: Option<Promotion>,
    /// The run whose verdict this one shares, which may be its own. A run that began before verdicts
    /// were shared has none, and ends by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) joined: Option<u32>,
    /// The most recent orders that this run obeyed, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) orders: Vec<Given>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Promotion {
    pub(crate) replaced: Name,
    /// The [key](State::release_key) of the release that it was a part of.
    pub(crate) release: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Bake {
    /// The baseline's requests in the last step, for a judge that takes over during the bake.
    pub(super) record: Seen,
    /// The promoted canary looks broken, and the baseline has some traffic to show whether it is.
    pub(super) is_comparing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// The canary has no step yet.
    Starting,
    /// The step's weight is on its way to the replicas.
    Applying,
    Observing,
    AwaitingApproval,
    /// The step has passed, and what follows it is not ready.
    Preparing,
    /// A workload's canary has all traffic, and its old pods are still there.
    Baking,
    /// All traffic is on its way to the canary.
    Promoting,
    Promoted,
    RolledBack(Cause),
    /// The rollout is no longer declared. `baseline` stands by until `from` can serve.
    Removing,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    Errors,
    Refused,
    Redirected,
    Empty,
    Slow,
    Webhook,
    Check,
    /// A wait outlasted the deadline, which says nothing against the canary.
    Deadline,
    Aborted,
    /// A person said `undo`.
    Undone,
    /// The workload was changed again, which says nothing against the canary.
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
    /// A rollback that says nothing against the canary: the workload was changed again.
    Superseded,
    Removed,
    PromotionUndone,
    WebhookFailed,
    NotJudged,
    /// A workload's rollout was removed, and an unproven revision goes out.
    Released,
}

/// The part of the state that changes every second. Losing a few seconds of it does no harm.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Progress {
    /// Seconds that count against the deadline. They are counted, so no two clocks need agree.
    pub(crate) waited: u64,
    /// Seconds that count towards `min_step`, or towards `bake`.
    pub(crate) observed: u64,
    /// What the rollout waits for, as words that follow "waiting for".
    pub(crate) waiting: Option<String>,
    pub(crate) stuck: bool,
    pub(crate) evidence: Evidence,
    /// The seconds that the bake still lasts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) bake_left: Option<u64>,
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
    #[serde(default)]
    pub(crate) refused: u64,
    #[serde(default)]
    pub(crate) redirected: u64,
    #[serde(default)]
    pub(crate) empty: u64,
}

impl Stage {
    /// True while the rollout has not ended in a promotion, a rollback or a removal.
    pub(crate) fn is_open(self) -> bool {
        !matches!(self, Self::Promoted | Self::RolledBack(_) | Self::Removing)
    }

    pub(crate) fn is_rolled_back(self) -> bool {
        matches!(self, Self::RolledBack(_))
    }
}

impl Kind {
    /// The `reason` of the decision's Kubernetes Event.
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
    /// The variant that serves everyone outside the canary's share.
    pub(crate) fn serving(&self) -> &Name {
        match self.stage {
            Stage::Promoting | Stage::Promoted => &self.canary,
            _ => &self.baseline,
        }
    }

    /// What messages call the baseline and the canary.
    pub(crate) fn titles(&self) -> [&str; 2] {
        [&self.baseline, &self.canary].map(|name| self.titles.get(name).map_or(&**name, |it| it))
    }

    /// True while a workload's own controller rolls out a revision that Splitway does not hold.
    pub(crate) fn is_updating(&self) -> bool {
        self.stage == Stage::Promoted && self.sizing.is_some() && self.progress.waiting.is_some()
    }

    /// The canary's share of the divided traffic.
    pub(crate) fn weight(&self) -> Percent {
        let between = self.sizing.and_then(|sizing| sizing.between);
        match self.stage {
            Stage::Baking | Stage::Promoted if self.is_comparing() => WHILE_COMPARING,
            Stage::Baking | Stage::Promoting | Stage::Promoted => Percent::ALL,
            Stage::Removing => Percent::NONE,
            Stage::RolledBack(_) => between.unwrap_or_default(),
            _ => between.or(self.step).unwrap_or_default(),
        }
    }

    /// True if the canary has weight, or a lagging replica may still send to a workload's canary.
    pub(crate) fn may_have_canary_traffic(&self) -> bool {
        self.weight().max(self.sizing.unwrap_or_default().confirmed) > Percent::NONE
    }

    /// True while requests are judged: until the verdict, and through the bake of a promotion.
    pub(crate) fn is_judged(&self) -> bool {
        self.stage.is_open() || self.stage == Stage::Promoted && self.bake.is_some()
    }

    /// True while the baseline has traffic again, in the bake.
    pub(crate) fn is_comparing(&self) -> bool {
        self.bake.is_some_and(|bake| bake.is_comparing)
    }

    /// True if traffic may yet shift without an order or an edit, so that replicas must count it.
    pub(crate) fn is_moving(&self) -> bool {
        self.is_judged() || self.stage.is_rolled_back() && self.may_have_canary_traffic()
    }

    /// True until every replica has been seen to apply the rollback.
    pub(crate) fn is_rolling_back(&self) -> bool {
        self.stage.is_rolled_back() && self.progress.waiting.is_some()
    }

    /// The rollouts of one tenant that have the same key are one release, with one verdict.
    pub(crate) fn release_key(&self) -> u32 {
        self.joined.unwrap_or(self.run)
    }

    /// Whether this state is outdated by a `rollback` that was not stored, or not yet.
    pub(crate) fn yields_to(&self, rollback: &Self) -> bool {
        let Stage::RolledBack(cause) = rollback.stage else { return false };
        self.run == rollback.run
            && match self.stage {
                Stage::RolledBack(own) => cause == Cause::Undone && own != cause,
                Stage::Removing => false,
                // A replica that was cut off must not undo a promotion whose bake is over.
                Stage::Promoted => self.bake.is_some() || cause == Cause::Undone,
                // A workload's old pods are already going.
                Stage::Promoting => self.sizing.is_none(),
                _ => true,
            }
    }

    /// Whether the two differ in more than progress.
    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        self.without_progress() != other.without_progress()
    }

    fn without_progress(&self) -> impl PartialEq {
        let Self {
            id,
            run,
            epoch,
            from,
            baseline,
            canary,
            former,
            stage,
            steps,
            step,
            since,
            paused,
            forced,
            notified,
            answer,
            decisions,
            progress: _,
            sizing,
            titles,
            changed,
            bake,
            previous,
            joined,
            orders,
        } = self;
        (
            (id, run, epoch, from, baseline, canary, former, stage, steps, step, since),
            (paused, forced, notified, answer, decisions, sizing, bake, previous, joined, orders),
            (titles, changed),
        )
    }

    pub(super) fn was_promoted(&self) -> bool {
        self.decisions.iter().any(|decision| decision.kind == Kind::Promoting)
    }

    /// The decision that rolled it back.
    pub(crate) fn rollback(&self) -> Option<&Decision> {
        self.decisions.iter().rfind(|it| matches!(it.kind, Kind::RolledBack | Kind::Superseded))
    }

    pub(super) fn note_order(&mut self, order: Given) {
        self.orders.push(order);
        self.orders.drain(..self.orders.len().saturating_sub(MOST_DECISIONS));
    }

    pub(super) fn record(&mut self, decision: Decision) {
        self.decisions.push(decision);
        self.decisions.drain(..self.decisions.len().saturating_sub(MOST_DECISIONS));
    }
}
