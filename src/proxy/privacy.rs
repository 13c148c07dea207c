//! Issues the visitor's cookie, and keeps shared caches from showing one user's answer to another.

use std::net::SocketAddr;

use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue, StatusCode};

use super::route::Routed;
use super::{affinity, cache};
use crate::split::Why;

pub(super) fn keep_users_apart(
    routed: &Routed,
    served_by: Option<SocketAddr>,
    status: StatusCode,
    headers: &mut HeaderMap,
) {
    let Routed { request, plan, choice, attachment, .. } = routed;
    let attached = attachment
        .as_ref()
        .and_then(|it| it.cookie(&plan.variant(choice.variant).backend, served_by));
    let cookie = match &choice.why {
        Why::NewVisitor(id) => attached.as_deref().or(Some(id.as_str())),
        _ => attached.as_deref(),
    };
    let differs = plan.policy.private_while_split.0 && plan.splitter.differs_by_user(choice);
    if cookie.is_none() && !differs {
        return;
    }
    let said = cache::Said::by(headers);
    let lasting = said.lasting(request.path(), status, headers);
    // A CDN asks for files without cookies, so with one in each answer it could store none of them.
    let cookie = cookie.filter(|_| lasting != Some(cache::Lasting::File));
    if cookie.is_some_and(|value| issue(routed, value, headers)) || differs && lasting.is_none() {
        said.make_private(headers);
    }
}

fn issue(Routed { plan, origin, .. }: &Routed, value: &str, headers: &mut HeaderMap) -> bool {
    let name = affinity::cookie_name(plan);
    let sets_it = |cookie: &HeaderValue| {
        cookie.as_bytes().strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
    };
    // A backend that sets a cookie of this name has named the visitor itself.
    if headers.get_all(SET_COOKIE).iter().any(sets_it) {
        return false;
    }
    let cookie = HeaderValue::try_from(plan.policy.cookie.render(name, value, origin.https));
    cookie.map(|cookie| headers.append(SET_COOKIE, cookie)).is_ok()
}
