//! What keeps a request from its variant, in words.

use super::Question;
use crate::model::{Cidr, PathMatch, PathType, Policy, spelling};
use crate::table::Table;

impl Question {
    pub(super) fn is_sent_to_https(&self, table: &Table, policy: &Policy, path: &str) -> bool {
        let wanted =
            policy.detours.as_ref().is_some_and(|it| table.sends_to_https(it, self.host(), path));
        let is_trusted = table.settings.trust.includes(self.client);
        let reported = self.headers.get("x-forwarded-proto").filter(|_| is_trusted);
        let scheme =
            reported.and_then(|it| it.to_str().ok()?.split(',').next()).or(self.url.scheme_str());
        let is_secure = scheme.is_some_and(|scheme| scheme.eq_ignore_ascii_case("https"));
        wanted && !is_secure
    }

    /// Why the request is certain to reach no variant.
    pub(super) fn stop(&self, policy: &Policy, matched: &PathMatch, path: &str) -> Option<String> {
        if path == "/" && policy.detours.as_ref().is_some_and(|it| it.root.is_some()) {
            return Some("the route redirects `/`".to_owned());
        }
        if policy.redirect.as_ref().is_some_and(|redirect| redirect.url.is_some()) {
            return Some("the route redirects".to_owned());
        }
        let edit = policy.rewrite.as_ref()?.path.as_ref()?;
        let target = edit.apply(path, matched);
        let climbs = target.split('?').next().is_some_and(spelling::can_climb);
        (matched.kind == PathType::Regex && climbs).then(|| {
            format!("the rewritten path {target:?} could leave its directory, and gets 400")
        })
    }

    /// The address is all that can be judged without sending the request.
    pub(super) fn of_guards(&self, policy: &Policy, keys: &[String]) -> Option<String> {
        let has_client = |ranges: &[Cidr]| Cidr::any_contains(ranges, self.client);
        let is_refused = policy.guards.as_ref().is_some_and(|guards| {
            has_client(&guards.deny.0) || guards.allow.as_ref().is_some_and(|it| !has_client(&it.0))
        });
        let verdict = match is_refused {
            true => format!(", and the address {} gets 403", self.client),
            false => String::new(),
        };
        (!keys.is_empty())
            .then(|| format!("the route is guarded by `{}`{verdict}", keys.join("`, `")))
    }
}
