//! How a route takes part in experiments.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, de};

use super::{Experiment, Label};
use crate::model::{Name, written_as};

/// A rule's part in one experiment.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Membership {
    pub(crate) experiment: Arc<Experiment>,
    /// The rule's variant for each arm. Empty where the arm does not decide the variant.
    pub(crate) variants: Vec<Name>,
}

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { name = \"checkout\" }")]
pub(crate) struct Join {
    /// The experiment.
    pub(crate) name: Label,
    /// The backend of each arm. An arm that is left out has the route's own.
    #[serde(default)]
    #[cfg_attr(test, schemars(schema_with = "crate::model::schema::names_by_name"))]
    pub(crate) backends: BTreeMap<Name, Name>,
}

impl Join {
    /// Fails if it names an arm that the experiment lacks.
    pub(crate) fn check(&self, experiment: &Experiment) -> Result<(), String> {
        self.backends.keys().try_for_each(|arm| experiment.arm(arm).map(drop))
    }
}

/// A route's `experiment`: a name, a table, or a list of tables. At most one has `backends`, and
/// that one comes first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Joins(pub(crate) Vec<Join>);

written_as!(Joins, either([of::<Label>(), of::<Join>(), list::<Join>(Self::MOST)]));

impl Joins {
    const MOST: usize = 8;

    fn new(mut all: Vec<Join>) -> Result<Self, String> {
        if !(1..=Self::MOST).contains(&all.len()) {
            return Err(format!("a route joins 1 to {} experiments", Self::MOST));
        }
        all.sort_by_key(|join| join.backends.is_empty());
        for (index, Join { name, backends }) in all.iter().enumerate().skip(1) {
            if all[..index].iter().any(|other| other.name == *name) {
                return Err(format!("`{name}` is joined twice: keep one"));
            }
            if !backends.is_empty() {
                let first = &all[0].name;
                return Err(format!(
                    "only one experiment can choose the backend: remove the `backends` of `{first}` or of `{name}`"
                ));
            }
        }
        Ok(Self(all))
    }
}

impl<'de> Deserialize<'de> for Joins {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Vec<Join>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an experiment's name, or a table with `name` and `backends`")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Vec<Join>, E> {
                let name = name.trim().parse().map_err(E::custom)?;
                Ok(vec![Join { name, backends: BTreeMap::new() }])
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Vec<Join>, A::Error> {
                Ok(vec![Join::deserialize(MapAccessDeserializer::new(table))?])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Vec<Join>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }
        }

        Self::new(input.deserialize_any(Visitor)?).map_err(de::Error::custom)
    }
}
