//! A rollout's settings.

mod calls;
mod release;
mod steps;

use std::time::Duration;

use serde::Deserialize;

pub(crate) use self::calls::{Check, Moment, Otherwise, Webhook};
pub(crate) use self::release::{Origin, Release};
pub(crate) use self::steps::{Approval, Steps};
use super::parse::{Scalar, written_as};
use super::{Amount, Audience, Name, Percent, Period};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a rollout such as { to = \"shop-v2\" }")]
#[cfg_attr(test, schemars(extend("required" = ["to"])))]
pub(crate) struct Rollout {
    /// The canary: the backend that is to take over.
    pub(crate) to: Option<Name>,
    /// The variant whose traffic is divided. Needed only where there are several.
    pub(crate) from: Option<Name>,
    /// A new one starts the rollout afresh.
    revision: Option<Revision>,
    /// Rising percentages, after which comes promotion. Default: `[5, 25, 50]`.
    pub(crate) steps: Steps,
    /// The least time in a step. Default: `"60s"`.
    min_step: Period<true>,
    /// The longest wait in one step or phase. Left out: `min_step` and an hour.
    deadline: Option<Period>,
    /// The ready endpoints that a rise needs, as a count or a percentage. Left out: half of the
    /// canary's, and none of the baseline's.
    pub(crate) ready_threshold: Option<Amount>,
    /// `ID@PERCENT` approves the steps up to that one.
    pub(crate) approved: Option<Approval>,
    /// Who takes part: those who meet any of these conditions. Left out: everyone.
    pub(crate) audience: Audience,
    /// Goes straight to promotion once the canary is ready.
    pub(crate) skip_analysis: bool,
    /// A step with too little traffic passes on time alone.
    pub(crate) advance_when_quiet: bool,
    /// A request whose answer has not begun by then is slow. Default: `"500ms"`.
    pub(crate) slow_after: Period,
    pub(crate) too_bad: TooBad,
    pub(crate) ceiling: Ceiling,
    /// URLs to call as the rollout goes on.
    #[serde(deserialize_with = "calls::few")]
    #[cfg_attr(test, schemars(length(max = calls::MOST)))]
    pub(crate) webhooks: Vec<Webhook>,
    /// PromQL queries whose values must stay within bounds.
    #[serde(deserialize_with = "calls::few")]
    #[cfg_attr(test, schemars(length(max = calls::MOST)))]
    pub(crate) checks: Vec<Check>,
    /// Only for a StatefulSet.
    #[cfg_attr(test, schemars(skip))]
    max_unavailable: Option<Amount>,
    /// Only for a Deployment.
    #[cfg_attr(test, schemars(extend("const" = false)))]
    pub(crate) keep_oldest_pods: bool,
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            to: None,
            from: None,
            revision: None,
            steps: Steps::default(),
            min_step: Period::secs(60),
            deadline: None,
            ready_threshold: None,
            approved: None,
            audience: Audience::default(),
            skip_analysis: false,
            advance_when_quiet: false,
            slow_after: Period(Duration::from_millis(500)),
            too_bad: TooBad::default(),
            ceiling: Ceiling::default(),
            webhooks: Vec::new(),
            checks: Vec::new(),
            max_unavailable: None,
            keep_oldest_pods: false,
        }
    }
}

impl Rollout {
    /// How long the step of this weight lasts at least.
    pub(crate) fn min_step(&self, weight: Option<Percent>) -> Duration {
        let own = weight.and_then(|weight| self.steps.at(weight)?.min_step);
        own.unwrap_or(self.min_step).0
    }

    pub(crate) fn deadline(&self, weight: Option<Percent>) -> Duration {
        let by_default = || Duration::from_secs(3600) + self.min_step(weight);
        self.deadline.map_or_else(by_default, |deadline| deadline.0)
    }

    /// A percentage is rounded down, since it is a limit, but never to nothing.
    pub(crate) fn max_unavailable(&self, replicas: u32) -> u32 {
        match self.max_unavailable {
            Some(Amount::Share(share)) => (replicas - share.rest().of(replicas)).max(1),
            Some(Amount::Count(count)) => count,
            None => 1,
        }
    }

    pub(crate) fn for_workload(self) -> Result<Self, String> {
        match self.to.is_some() || self.from.is_some() {
            true => {
                Err("a workload takes no `to` or `from`: its template is the new version"
                    .to_owned())
            }
            false => Ok(self),
        }
    }

    pub(crate) fn without_analysis(&self) -> Self {
        Self { skip_analysis: true, ..self.clone() }
    }

    pub(crate) fn id(&self, target: &str) -> String {
        match &self.revision {
            Some(Revision(revision)) => format!("{target}/{revision}"),
            None => target.to_owned(),
        }
    }
}

/// A canary is too bad at `times` the baseline's share of bad requests, plus a margin.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { times = 2, errors = \"1%\" }")]
pub(crate) struct TooBad {
    /// How many times the baseline's share. Default: `1.5`.
    #[cfg_attr(test, schemars(range(min = 1, max = 100)))]
    pub(crate) times: Times,
    /// The margin for failed requests, in percent.
    pub(crate) errors: Percent,
    /// The margin for slow requests, in percent.
    pub(crate) slow: Percent,
}

impl Default for TooBad {
    fn default() -> Self {
        Self { times: Times(1.5), errors: Percent::of_basis_points(10), slow: Percent::whole(1) }
    }
}

/// What is too bad while there is no healthy baseline to compare with.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { errors = \"5%\" }")]
pub(crate) struct Ceiling {
    /// Too many failed requests, in percent.
    pub(crate) errors: Percent,
    /// Too many slow requests, in percent.
    pub(crate) slow: Percent,
}

impl Default for Ceiling {
    fn default() -> Self {
        Self { errors: Percent::whole(5), slow: Percent::whole(25) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "f64")]
pub(crate) struct Times(pub(crate) f64);

impl TryFrom<f64> for Times {
    type Error = &'static str;

    fn try_from(times: f64) -> Result<Self, Self::Error> {
        let in_range = (1.0..=100.0).contains(&times);
        in_range.then_some(Self(times)).ok_or("`times` must be from 1 to 100")
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Scalar")]
struct Revision(String);

written_as!(Revision, either([text("[!-~]{1,200}"), of::<f64>(), of::<bool>()]));

impl TryFrom<Scalar> for Revision {
    type Error = &'static str;

    fn try_from(Scalar(text): Scalar) -> Result<Self, Self::Error> {
        let fits = (1..=200).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_graphic());
        fits.then_some(Self(text)).ok_or("a revision is 1 to 200 ASCII characters, with no space")
    }
}
