//! The requests by which a visitor reaches a goal.

use std::fmt;

use http::Method;
use serde::{Deserialize, Deserializer, de};

use super::{Experiment, Label};
use crate::model::condition::{WrittenCondition, with_condition};
use crate::model::pattern::Pattern;
use crate::model::{Cidr, Condition, Host, OneOrMany, PathMatch, PathType, parse, written_as};

/// A request reaches it by meeting all of these that are given. With none, only a backend reports it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WrittenGoal")]
pub(crate) struct Goal {
    pub(crate) host: Option<Host>,
    pub(crate) path: Option<PathMatch>,
    pub(crate) method: Option<Method>,
    pub(crate) when: Option<Condition>,
}

written_as!(Goal, of::<WrittenGoal>());

impl Goal {
    pub(crate) fn is_request(&self) -> bool {
        self.path.is_some() || self.method.is_some() || self.when.is_some()
    }
}

with_condition!(WrittenGoal, "a goal such as { method = \"POST\", path = \"/orders\" }", {
    /// The host that it is reached on. Left out: any host of the experiment's routes.
    host: Option<Host>,
    /// The path to match, in the way that `path_type` says.
    path: Option<String>,
    /// `prefix` matches whole segments, and `regex` from the start of the path. Default: `"prefix"`.
    path_type: Option<PathType>,
    /// A method, such as `POST`. Left out: any but `HEAD` and `OPTIONS`.
    method: Option<String>,
});

impl TryFrom<WrittenGoal> for Goal {
    type Error = String;

    fn try_from(written: WrittenGoal) -> Result<Self, String> {
        let WrittenGoal { header, cookie, query, cidr, equals, matches, .. } = written;
        let when = WrittenCondition { header, cookie, query, cidr, equals, matches };
        let path =
            written.path.as_deref().map(|path| match written.path_type.unwrap_or_default() {
                PathType::Regex => PathMatch::regex(path.trim()),
                PathType::Fallback => Err("`path_type` is `prefix`, `exact` or `regex`".to_owned()),
                kind => Ok(PathMatch::new(kind, path.trim().parse()?)),
            });
        Ok(Self {
            host: written.host,
            path: path.transpose()?,
            method: written.method.as_deref().map(parse::method).transpose()?,
            when: (!when.is_empty()).then(|| when.check("a goal")).transpose()?,
        })
    }
}

/// In the order in which they are written.
#[derive(Default)]
pub(super) struct Goals(pub(super) Vec<(Label, Goal)>);

written_as!(Goals, by_name::<Goal>());

impl<'de> Deserialize<'de> for Goals {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Goals;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("goals by name, such as { order = { path = \"/thanks\" } }")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Goals, A::Error> {
                let mut goals = Vec::new();
                while let Some(name) = map.next_key::<Label>()? {
                    let problem = match goals.len() {
                        count @ Experiment::MOST_GOALS => {
                            format!("these are too many goals: the most is {count}")
                        }
                        _ if goals
                            .iter()
                            .any(|(own, _): &(Label, _)| own.eq_ignore_ascii_case(&name)) =>
                        {
                            format!("`{name}` is defined twice: keep one")
                        }
                        _ => {
                            goals.push((name, map.next_value()?));
                            continue;
                        }
                    };
                    return Err(de::Error::custom(problem));
                }
                Ok(Goals(goals))
            }
        }

        input.deserialize_map(Visitor)
    }
}
