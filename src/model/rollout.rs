//! A rollout's settings.

mod calls;
mod credentials;
mod ignore;
mod margins;
mod release;
mod steps;

use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

pub(crate) use self::calls::{Check, Moment, Otherwise, Target, Webhook};
pub(crate) use self::credentials::{Access, Credentials};
pub(crate) use self::ignore::Ignore;
pub(crate) use self::margins::{Ceiling, TooBad};
pub(crate) use self::release::{Origin, Release, Titles};
pub(crate) use self::steps::{Approval, Steps};
use super::parse::{Scalar, written_as};
use super::{Amount, Audience, Name, Percent, Period};

/// A key that is `None` was left out, and takes the operator's default or else the built-in one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a rollout such as { to = \"shop-v2\" }")]
#[cfg_attr(test, schemars(extend("required" = ["to"])))]
#[cfg_attr(test, schemars(description = "Moves traffic to a new backend in steps."))]
pub(crate) struct Rollout {
    /// The canary: the backend that is to take over.
    pub(crate) to: Option<Name>,
    /// The variant whose traffic is divided. Needed only where there are several.
    pub(crate) from: Option<Name>,
    /// A new one starts the rollout afresh.
    revision: Option<Revision>,
    /// Rising percentages, after which comes promotion. Left out: 5, 25 and 50.
    pub(crate) steps: Option<Steps>,
    /// The least time in a step. Left out: a minute.
    min_step: Option<Period<true>>,
    /// The longest wait in one step or phase. Left out: `min_step` and an hour.
    deadline: Option<Period>,
    /// The ready endpoints that a rise needs, as a count or a percentage. Left out: half of the
    /// canary's, and none of the baseline's.
    pub(crate) ready_threshold: Option<Amount>,
    /// `ID@PERCENT` approves the steps up to that one.
    pub(crate) approved: Option<Approval>,
    /// The id of a release that was rolled back. A proxy with no state of it then does not start it.
    rolled_back: Option<String>,
    /// Who takes part: those who meet any of these conditions. Left out: everyone.
    pub(crate) audience: Option<Audience>,
    /// `true` goes straight to promotion once the canary is ready.
    skip_analysis: Option<bool>,
    /// `false` holds each step until enough requests have shown the canary to be good.
    advance_when_quiet: Option<bool>,
    /// A request whose answer has not ended by then is slow. Left out: the baseline's own latency
    /// sets the limits.
    pub(crate) slow_after: Option<Period>,
    /// For this long, a new endpoint of the canary may be slow. Left out: 30 seconds.
    warm_up: Option<Period<true>>,
    /// For this long after promotion it is still judged, and undone if it breaks. Left out: 10 minutes.
    bake: Option<Period<true>>,
    /// `false` lets the client see a GET, HEAD or OPTIONS fail on the canary, where the baseline
    /// would otherwise serve it.
    rescue: Option<bool>,
    /// Rollouts of one group have the same users on the canary, the same step and one verdict.
    pub(crate) group: Option<Name>,
    /// Requests that are not judged, beside those of health checkers.
    #[serde(deserialize_with = "few::<_, _, { Ignore::MOST }>")]
    #[cfg_attr(test, schemars(length(max = Ignore::MOST)))]
    pub(crate) ignore: Option<Vec<Ignore>>,
    /// `false` judges the requests of health checkers and monitors too.
    ignore_health_checks: Option<bool>,
    pub(crate) too_bad: TooBad,
    pub(crate) ceiling: Ceiling,
    /// URLs to call as the rollout goes on.
    #[serde(deserialize_with = "few::<_, _, { calls::MOST }>")]
    #[cfg_attr(test, schemars(length(max = calls::MOST)))]
    pub(crate) webhooks: Option<Vec<Webhook>>,
    /// PromQL queries whose values must stay within bounds.
    #[serde(deserialize_with = "few::<_, _, { calls::MOST }>")]
    #[cfg_attr(test, schemars(length(max = calls::MOST)))]
    pub(crate) checks: Option<Vec<Check>>,
    /// Only for a StatefulSet.
    #[cfg_attr(test, schemars(skip))]
    max_unavailable: Option<Amount>,
    /// Only for a Deployment.
    #[cfg_attr(test, schemars(extend("const" = false)))]
    pub(crate) keep_oldest_pods: bool,
    /// Only for a Deployment.
    #[cfg_attr(test, schemars(extend("const" = false)))]
    pub(crate) shrink_stable: bool,
}

fn few<'de, D: Deserializer<'de>, T: Deserialize<'de>, const MOST: usize>(
    input: D,
) -> Result<Option<Vec<T>>, D::Error> {
    let list = Vec::deserialize(input)?;
    if list.len() > MOST {
        return Err(de::Error::custom(format!("these are too many: the most is {MOST}")));
    }
    Ok(Some(list))
}

impl Rollout {
    /// These settings, with the operator's `defaults` for the keys that they leave out.
    pub(crate) fn over(&self, defaults: &Self) -> Self {
        let (own, other) = (self.clone(), defaults.clone());
        Self {
            steps: Some(own.steps.or(other.steps).unwrap_or_default()),
            min_step: own.min_step.or(other.min_step),
            deadline: own.deadline.or(other.deadline),
            ready_threshold: own.ready_threshold.or(other.ready_threshold),
            audience: own.audience.or(other.audience),
            skip_analysis: own.skip_analysis.or(other.skip_analysis),
            advance_when_quiet: own.advance_when_quiet.or(other.advance_when_quiet),
            slow_after: own.slow_after.or(other.slow_after),
            warm_up: own.warm_up.or(other.warm_up),
            bake: own.bake.or(other.bake),
            rescue: own.rescue.or(other.rescue),
            ignore: own.ignore.or(other.ignore),
            ignore_health_checks: own.ignore_health_checks.or(other.ignore_health_checks),
            too_bad: own.too_bad.over(other.too_bad),
            ceiling: own.ceiling.over(other.ceiling),
            webhooks: own.webhooks.or(other.webhooks),
            checks: own.checks.or(other.checks),
            ..own
        }
    }

    /// The first key that is set and describes one release, so that it cannot be a default.
    pub(crate) fn key_of_one_release(&self) -> Option<&'static str> {
        let keys = [
            ("to", self.to.is_some()),
            ("from", self.from.is_some()),
            ("revision", self.revision.is_some()),
            ("approved", self.approved.is_some()),
            ("rolled_back", self.rolled_back.is_some()),
            ("group", self.group.is_some()),
            ("max_unavailable", self.max_unavailable.is_some()),
            ("keep_oldest_pods", self.keep_oldest_pods),
            ("shrink_stable", self.shrink_stable),
        ];
        keys.into_iter().find(|(_, is_set)| *is_set).map(|(key, _)| key)
    }

    pub(crate) fn steps(&self) -> &Steps {
        static BUILT_IN: LazyLock<Steps> = LazyLock::new(Steps::default);
        self.steps.as_ref().unwrap_or(&BUILT_IN)
    }

    pub(crate) fn marks_as_rolled_back(&self, id: &str) -> bool {
        self.rolled_back.as_deref().is_some_and(|marked| marked.trim() == id)
    }

    pub(crate) fn skips_analysis(&self) -> bool {
        self.skip_analysis == Some(true)
    }

    pub(crate) fn advances_when_quiet(&self) -> bool {
        self.advance_when_quiet != Some(false)
    }

    pub(crate) fn ignores_health_checks(&self) -> bool {
        self.ignore_health_checks != Some(false)
    }

    pub(crate) fn warm_up(&self) -> Duration {
        self.warm_up.map_or(Duration::from_secs(30), |warm_up| warm_up.0)
    }

    /// Whoever skips the analysis gets no bake, unless they ask for one. A workload's is short, since
    /// its pods are doubled meanwhile, and Helm waits for five minutes in all.
    pub(crate) fn bake(&self, is_workload: bool) -> Duration {
        match self.bake {
            Some(bake) => bake.0,
            None if self.skips_analysis() => Duration::ZERO,
            None if is_workload => self.min_step(None).min(Duration::from_secs(30)),
            None => Duration::from_secs(600),
        }
    }

    pub(crate) fn rescues(&self) -> bool {
        self.rescue != Some(false)
    }

    /// Whether a canary that fails every request is held back. A margin this wide says not to mind.
    pub(crate) fn minds_errors(&self) -> bool {
        self.too_bad.errors.is_none_or(|margin| margin < Percent::whole(50))
    }

    /// These settings, with a step added for each of these weights that has none.
    pub(crate) fn with_steps_at(&self, weights: impl IntoIterator<Item = Percent>) -> Self {
        Self { steps: Some(self.steps().with(weights)), ..self.clone() }
    }

    /// The credentials of each webhook and check, with its list's key and its index there.
    pub(crate) fn credentials(
        &mut self,
    ) -> impl Iterator<Item = (&'static str, usize, &mut Credentials)> {
        let webhooks = self.webhooks.iter_mut().flatten().enumerate();
        let checks = self.checks.iter_mut().flatten().enumerate();
        let webhooks = webhooks.map(|(index, it)| ("webhooks", index, &mut it.credentials));
        webhooks.chain(checks.map(|(index, it)| ("checks", index, &mut it.credentials)))
    }

    /// How long the step of this weight lasts at least.
    pub(crate) fn min_step(&self, weight: Option<Percent>) -> Duration {
        let own = weight.and_then(|weight| self.steps().at(weight)?.min_step);
        own.or(self.min_step).map_or(Duration::from_secs(60), |min_step| min_step.0)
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

    pub(crate) fn id(&self, target: &str) -> String {
        match &self.revision {
            Some(Revision(revision)) => format!("{target}/{revision}"),
            None => target.to_owned(),
        }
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
