//! An A/B test: its arms, who takes part, and what counts as success.

mod goal;
mod join;
mod label;

use std::sync::Arc;

use serde::Deserialize;

pub(crate) use self::goal::Goal;
use self::goal::Goals;
pub(crate) use self::join::{Join, Joins, Membership};
pub(crate) use self::label::Label;
use super::{
    Audience, Condition, CookieSettings, Ignore, Name, Override, Sticky, Weights, did_you_mean,
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Experiment {
    /// Its name in commands, metrics and stored counts. In a cluster it is `NAMESPACE/LABEL`.
    pub(crate) name: Name,
    /// Its name in headers and cookies.
    pub(crate) label: Label,
    pub(crate) namespace: Option<Arc<str>>,
    /// The control, and then the others by name.
    pub(crate) arms: Vec<Arm>,
    pub(crate) sticky: Sticky,
    pub(crate) salt: Box<str>,
    pub(crate) cookie: CookieSettings,
    pub(crate) audience: Audience,
    /// Each with the index of its arm.
    pub(crate) overrides: Vec<(Condition, usize)>,
    pub(crate) ignore: Vec<Ignore>,
    pub(crate) goals: Vec<(Label, Goal)>,
    /// `None` if it has no goal.
    pub(crate) primary: Option<Primary>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Arm {
    pub(crate) name: Label,
    /// Its part of the visitors, from 0 to 1.
    pub(crate) share: f64,
}

/// What decides the winner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Primary {
    /// An index into the goals.
    pub(crate) goal: usize,
    /// The goal's value per visitor, and not the share of visitors who reach it.
    pub(crate) by_value: bool,
}

impl Experiment {
    /// These two limits keep an experiment's counts within one ConfigMap.
    pub(crate) const MOST_ARMS: usize = 6;
    pub(crate) const MOST_GOALS: usize = 6;
    /// Of one file, or of one namespace.
    pub(crate) const MOST: usize = 32;
    /// Of its overrides, and of the requests that it ignores.
    pub(crate) const MOST_CONDITIONS: usize = 32;

    pub(crate) fn name_in(namespace: Option<&str>, label: &str) -> Name {
        match namespace {
            Some(namespace) => Name::of_object(format_args!("{namespace}/{label}")),
            None => Name::of_object(label),
        }
    }

    /// The index of the arm with this name.
    pub(crate) fn arm(&self, name: &str) -> Result<usize, String> {
        arm(&self.arms, name)
    }

    /// Whether visitors get different arms.
    pub(crate) fn draws(&self) -> bool {
        self.arms.iter().filter(|arm| arm.share > 0.0).count() > 1
    }
}

fn arm(arms: &[Arm], name: &str) -> Result<usize, String> {
    arms.iter().position(|arm| *arm.name == *name).ok_or_else(|| {
        format!("`{name}` is no arm: {}", did_you_mean(name, arms.iter().map(|it| &*it.name)))
    })
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "an experiment, with `split` and `goals`")]
pub(crate) struct WrittenExperiment {
    /// The arms and their relative weights. Written with `%`, they must add up to 100.
    split: Weights,
    /// The arm that the others are compared with, and that everyone outside the experiment gets.
    /// Left out: the one named `control`, or else the first.
    control: Option<Label>,
    /// What counts as success, by name.
    goals: Option<Goals>,
    /// The goal that decides the winner, or `GOAL.value` for its value per visitor. Left out: the
    /// first goal.
    primary: Option<String>,
    /// Where a visitor's key comes from, as for a route. Default: `"set-cookie"`.
    sticky: Option<Sticky>,
    /// A new salt draws every visitor again, and starts the counts again. Default: `""`.
    salt: Option<String>,
    /// Attributes of the visitor's cookie.
    cookie: Option<CookieSettings>,
    /// Only requests that meet one of these conditions take part. Left out: all.
    audience: Option<Audience>,
    /// Requests that get a given arm, and are not counted.
    #[cfg_attr(test, schemars(length(max = Experiment::MOST_CONDITIONS)))]
    overrides: Option<Vec<Override>>,
    /// Requests that are not counted, besides those of bots and health checks.
    #[cfg_attr(test, schemars(length(max = Experiment::MOST_CONDITIONS)))]
    ignore: Option<Vec<Ignore>>,
}

impl From<Weights> for WrittenExperiment {
    fn from(split: Weights) -> Self {
        let (control, goals, primary, sticky, salt, cookie, audience, overrides, ignore) =
            Default::default();
        Self { split, control, goals, primary, sticky, salt, cookie, audience, overrides, ignore }
    }
}

/// The key at fault, and what is wrong there.
type KeyError = (&'static str, String);

impl WrittenExperiment {
    pub(crate) fn check(
        self,
        namespace: Option<&Arc<str>>,
        label: &Label,
    ) -> Result<Experiment, KeyError> {
        let arms = self.arms()?;
        let (overrides, ignore) =
            (self.overrides.unwrap_or_default(), self.ignore.unwrap_or_default());
        for (key, count) in [("overrides", overrides.len()), ("ignore", ignore.len())] {
            if count > Experiment::MOST_CONDITIONS {
                let most = Experiment::MOST_CONDITIONS;
                return Err((key, format!("these are too many: the most is {most}")));
            }
        }
        let overrides = overrides.into_iter().map(|it| Ok((it.when, arm(&arms, &it.to)?)));
        let overrides = overrides.collect::<Result<_, _>>().map_err(|why| ("overrides", why))?;
        let sticky = self.sticky.unwrap_or_else(Sticky::by_issued_cookie);
        if sticky.0.is_empty() {
            let why = "an experiment counts visitors, so it needs their keys: leave `sticky` out";
            return Err(("sticky", why.to_owned()));
        }
        let of_arms = format!("{}.", Sticky::COOKIE);
        if sticky.issued_cookie().is_some_and(|name| name.starts_with(&of_arms)) {
            return Err((
                "sticky",
                format!("cookies that start with `{of_arms}` hold arms: choose another name"),
            ));
        }
        let cookie = self.cookie.unwrap_or_default().for_an_experiment();
        if !cookie.is_for_every_path() {
            let why = "every path must see the visitor's cookie: leave its `path` out";
            return Err(("cookie", why.to_owned()));
        }
        let Goals(goals) = self.goals.unwrap_or_default();
        Ok(Experiment {
            name: Experiment::name_in(namespace.map(|it| &**it), label),
            label: label.clone(),
            namespace: namespace.cloned(),
            primary: primary(self.primary.as_deref(), &goals).map_err(|why| ("primary", why))?,
            salt: self.salt.as_deref().unwrap_or_default().trim().into(),
            audience: self.audience.unwrap_or_default(),
            arms,
            sticky,
            cookie,
            overrides,
            ignore,
            goals,
        })
    }

    fn arms(&self) -> Result<Vec<Arm>, KeyError> {
        let (count, most) = (self.split.iter().count(), Experiment::MOST_ARMS);
        if !(2..=most).contains(&count) {
            return Err(("split", format!("an experiment has 2 to {most} arms, not {count}")));
        }
        let total: f64 = self.split.iter().map(|(_, weight)| weight).sum();
        let arms = self.split.iter().map(|(name, weight)| {
            Ok(Arm { name: name.parse().map_err(|why| ("split", why))?, share: weight / total })
        });
        let mut arms = arms.collect::<Result<Vec<_>, _>>()?;
        let by_name = arms.iter().position(|arm| arm.name.eq_ignore_ascii_case("control"));
        let control = match (&self.control, by_name) {
            (Some(name), _) => arm(&arms, name),
            (None, Some(index)) => Ok(index),
            (None, None) => arm(&arms, self.split.first_written()),
        };
        arms[..=control.map_err(|why| ("control", why))?].rotate_right(1);
        Ok(arms)
    }
}

fn primary(written: Option<&str>, goals: &[(Label, Goal)]) -> Result<Option<Primary>, String> {
    let Some(written) = written.map(str::trim) else {
        return Ok((!goals.is_empty()).then_some(Primary { goal: 0, by_value: false }));
    };
    let name = written.strip_suffix(".value").unwrap_or(written);
    match goals.iter().position(|(own, _)| **own == *name) {
        Some(goal) => Ok(Some(Primary { goal, by_value: name != written })),
        None => {
            let advice = did_you_mean(name, goals.iter().map(|(name, _)| &**name));
            Err(format!("`{name}` is no goal: {advice}"))
        }
    }
}
