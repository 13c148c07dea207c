//! The requests that a rollout does not judge, or an experiment does not count.

use http::Method;
use serde::Deserialize;

use crate::model::condition::{WrittenCondition, with_condition};
use crate::model::pattern::Pattern;
use crate::model::{Cidr, Condition, OneOrMany, RoutePath, parse, written_as};

/// A request is ignored if it meets all of these that are given. At least one is.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WrittenIgnore")]
pub(crate) struct Ignore {
    /// With no slash at its end, so it is empty for `/`.
    pub(crate) path: Option<Box<str>>,
    pub(crate) method: Option<Method>,
    pub(crate) when: Option<Condition>,
}

written_as!(Ignore, of::<WrittenIgnore>());

impl Ignore {
    pub(super) const MOST: usize = 32;
}

with_condition!(WrittenIgnore, "a table such as { path = \"/status\" }", {
    /// A path, and all that lies under it.
    path: Option<RoutePath>,
    /// A method, such as `OPTIONS`.
    method: Option<String>,
});

impl TryFrom<WrittenIgnore> for Ignore {
    type Error = String;

    fn try_from(written: WrittenIgnore) -> Result<Self, String> {
        let WrittenIgnore { header, cookie, query, cidr, equals, matches, path, method } = written;
        let when = WrittenCondition { header, cookie, query, cidr, equals, matches };
        let when = (!when.is_empty()).then(|| when.check("an ignored request")).transpose()?;
        let method = method.as_deref().map(parse::method);
        let path = path.map(|path| path.as_str().trim_end_matches('/').into());
        match (path, method.transpose()?, when) {
            (None, None, None) => {
                Err("this would ignore every request: give `path`, `method` or a condition"
                    .to_owned())
            }
            (path, method, when) => Ok(Self { path, method, when }),
        }
    }
}
