//! A rollout's settings, and the release that they declare on a route.

mod calls;
mod steps;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

pub(crate) use self::calls::{Check, Moment, Otherwise, Webhook};
pub(crate) use self::steps::{Approval, Steps};
use super::parse::Scalar;
use super::{Amount, Audience, Name, Percent, Period, Rule, did_you_mean};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a rollout such as { to = \"shop-v2\" }")]
pub(crate) struct Rollout {
    pub(crate) to: Option<Name>,
    pub(crate) from: Option<Name>,
    revision: Option<Revision>,
    pub(crate) steps: Steps,
    min_step: Period<true>,
    deadline: Option<Period>,
    /// Left out: half of the canary's endpoints, and nothing of the baseline's.
    pub(crate) ready_threshold: Option<Amount>,
    pub(crate) approved: Option<Approval>,
    pub(crate) audience: Audience,
    pub(crate) skip_analysis: bool,
    pub(crate) advance_when_quiet: bool,
    pub(crate) slow_after: Period,
    pub(crate) too_bad: TooBad,
    pub(crate) ceiling: Ceiling,
    #[serde(deserialize_with = "calls::few")]
    pub(crate) webhooks: Vec<Webhook>,
    #[serde(deserialize_with = "calls::few")]
    pub(crate) checks: Vec<Check>,
    /// For a StatefulSet.
    max_unavailable: Option<Amount>,
    /// For a Deployment.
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
#[serde(default, deny_unknown_fields, expecting = "a table such as { times = 2, errors = \"1%\" }")]
pub(crate) struct TooBad {
    pub(crate) times: Times,
    pub(crate) errors: Percent,
    pub(crate) slow: Percent,
}

impl Default for TooBad {
    fn default() -> Self {
        Self { times: Times(1.5), errors: Percent::of_basis_points(10), slow: Percent::whole(1) }
    }
}

/// What is too bad while there is no healthy baseline to compare with.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { errors = \"5%\" }")]
pub(crate) struct Ceiling {
    pub(crate) errors: Percent,
    pub(crate) slow: Percent,
}

impl Default for Ceiling {
    fn default() -> Self {
        Self { errors: Percent::whole(5), slow: Percent::whole(25) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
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

impl TryFrom<Scalar> for Revision {
    type Error = &'static str;

    fn try_from(Scalar(text): Scalar) -> Result<Self, Self::Error> {
        let fits = (1..=200).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_graphic());
        fits.then_some(Self(text)).ok_or("a revision is 1 to 200 ASCII characters, with no space")
    }
}

/// A rollout, with the variant that it divides worked out.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Release {
    pub(crate) settings: Arc<Rollout>,
    pub(crate) id: String,
    pub(crate) from: Name,
    /// The same as `from` where the route already declares it alone.
    pub(crate) to: Name,
    pub(crate) origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    Route,
    /// `from` and `to` are its revisions, and `from` is the baseline whatever was promoted.
    Workload,
    /// A workload whose new revision goes out by itself, for this reason.
    Unjudged(&'static str),
}

impl Release {
    /// An error comes with the key at fault, if there is one.
    pub(crate) fn on_route<'a>(
        settings: Rollout,
        rules: impl IntoIterator<Item = &'a Rule>,
    ) -> Result<Self, (Option<&'static str>, String)> {
        let Some(to) = settings.to.clone() else {
            return Err((None, "the rollout has no `to`: name the new version there".to_owned()));
        };
        if settings.max_unavailable.is_some() || settings.keep_oldest_pods {
            let message = "`max_unavailable` and `keep_oldest_pods` are for a workload's rollout: leave them out here";
            return Err((None, message.to_owned()));
        }
        let live: BTreeSet<_> = rules.into_iter().flat_map(Rule::live_variants).collect();
        let others: Vec<_> = live.iter().copied().filter(|name| **name != to).collect();
        let from = match (&settings.from, &others[..]) {
            _ if live.is_empty() => {
                return Err((None, "the route has no traffic to roll out".to_owned()));
            }
            (Some(from), _) if live.contains(from) => from.clone(),
            (Some(from), _) => {
                let advice = did_you_mean(from, live.iter().map(|name| &***name));
                let message = format!("`{from}` gets none of the route's traffic: {advice}");
                return Err((Some("from"), message));
            }
            (None, []) => to.clone(),
            (None, [only]) => (*only).clone(),
            (None, [first, second, ..]) => {
                let message = format!(
                    "the route has several variants: say in `from` which one `{to}` replaces, \
                     such as `{first}` or `{second}`"
                );
                return Err((None, message));
            }
        };
        Ok(Self {
            id: settings.id(&to),
            settings: Arc::new(settings),
            from,
            to,
            origin: Origin::Route,
        })
    }
}
