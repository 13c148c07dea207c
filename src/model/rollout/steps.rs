//! The shares of traffic that a rollout walks through.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer};

use crate::model::parse::{deserialize_from_str, written_as};
use crate::model::{Percent, Period};

const MOST_STEPS: usize = 100;

/// At least one, each heavier than the last.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Vec<WrittenStep>")]
pub(crate) struct Steps(Box<[Step]>);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    /// The canary's percentage.
    pub(crate) weight: Percent,
    /// Once it has passed, it waits for a person.
    #[serde(default)]
    pub(crate) approve: bool,
    /// This step's least time. Left out: the rollout's.
    pub(super) min_step: Option<Period<true>>,
}

impl From<Percent> for Step {
    fn from(weight: Percent) -> Self {
        Self { weight, approve: false, min_step: None }
    }
}

written_as!(Steps, list::<WrittenStep>(MOST_STEPS));

impl Default for Steps {
    fn default() -> Self {
        Self([5, 25, 50].map(|percent| Percent::whole(percent).into()).into())
    }
}

impl Steps {
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.0.iter()
    }

    /// The step that this weight belongs to: the last that is no heavier.
    pub(crate) fn at(&self, weight: Percent) -> Option<&Step> {
        self.iter().rfind(|step| step.weight <= weight)
    }

    pub(super) fn with(&self, weights: impl IntoIterator<Item = Percent>) -> Self {
        let mut all =
            Vec::from_iter(self.iter().copied().chain(weights.into_iter().map(Step::from)));
        all.sort_by_key(|step| step.weight);
        all.dedup_by_key(|step| step.weight);
        Self(all.into())
    }

    pub(crate) fn after(&self, weight: Option<Percent>) -> Option<&Step> {
        self.iter().find(|step| Some(step.weight) > weight)
    }
}

impl TryFrom<Vec<WrittenStep>> for Steps {
    type Error = String;

    fn try_from(written: Vec<WrittenStep>) -> Result<Self, String> {
        let steps: Box<[Step]> = written.into_iter().map(|step| step.0).collect();
        if steps.is_empty() {
            return Err("`steps` is empty: list some, or set `skip_analysis`".to_owned());
        }
        if steps.len() > MOST_STEPS {
            return Err(format!("these are too many steps: the most is {MOST_STEPS}"));
        }
        match steps.array_windows().find(|[a, b]| a.weight >= b.weight) {
            Some([a, b]) => Err(format!("{} follows {}: each step must rise", b.weight, a.weight)),
            None => Ok(Self(steps)),
        }
    }
}

/// A bare percentage, or a table.
struct WrittenStep(Step);

written_as!(WrittenStep, either([of::<Percent>(), of::<Step>()]));

impl<'de> Deserialize<'de> for WrittenStep {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        fn bare<'de, E: de::Error>(value: impl IntoDeserializer<'de, E>) -> Result<Step, E> {
            Percent::deserialize(value.into_deserializer()).map(Step::from)
        }

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Step;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a step such as 25 or { weight = 25, approve = true }")
            }

            fn visit_f64<E: de::Error>(self, value: f64) -> Result<Step, E> {
                bare(value)
            }

            fn visit_i64<E: de::Error>(self, value: i64) -> Result<Step, E> {
                bare(value)
            }

            fn visit_u64<E: de::Error>(self, value: u64) -> Result<Step, E> {
                bare(value)
            }

            fn visit_str<E: de::Error>(self, value: &str) -> Result<Step, E> {
                bare(value)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Step, A::Error> {
                Step::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }

        input.deserialize_any(Visitor).map(Self)
    }
}

/// `ID@PERCENT`. It names the rollout, so that one left in the file approves no later release.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Approval {
    pub(crate) id: String,
    /// The steps up to this one.
    pub(crate) weight: Percent,
}

impl FromStr for Approval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (id, weight) = text.rsplit_once('@').ok_or_else(|| {
            format!("{text:?} is not a rollout's id and a step: write it like \"shop-v2@25\"")
        })?;
        Ok(Self { id: id.trim().to_owned(), weight: weight.trim().parse()? })
    }
}

deserialize_from_str!(
    Approval,
    "a rollout's id and a step, such as \"shop-v2@25\"",
    format!(r"{ANYTHING}@\s*{PERCENT}")
);

impl fmt::Display for Approval {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}", self.id, self.weight.number())
    }
}
