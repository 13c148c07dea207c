//! What keeps a request from its variant, in words.

use super::Question;
use crate::model::{PathMatch, PathType, Policy, spelling};
use crate::table::Table;

impl Question {
    pub(super) fn is_sent_to_https(&self, table: &Table, policy: &Policy, path: &str) -> bool {
        let wanted = table.sends_to_https(policy, self.host(), path);
        let of_nginx = policy.nginx.as_ref().and_then(|nginx| nginx.trust.as_deref());
        let is_trusted =
            of_nginx.into_iter().chain([&table.settings.trust]).any(|it| it.includes(self.client));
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
        let is_refused = policy.guards.as_ref().is_some_and(|guards| guards.bars(self.client));
        let verdict = match is_refused {
            true => format!(", and the address {} gets 403", self.client),
            false => String::new(),
        };
        (!keys.is_empty())
            .then(|| format!("the route is guarded by `{}`{verdict}", keys.join("`, `")))
    }
}
