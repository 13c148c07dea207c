//! Cross-origin requests, as the Fetch standard has them.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use crate::model::Cors;
use crate::proxy::inbound::Inbound;
use crate::proxy::own::Own;

/// Notes the headers for the answer. A preflight is answered here, since it carries no credentials.
pub(super) fn apply(
    cors: &Cors,
    request: &Inbound,
    out: &mut Vec<(HeaderName, HeaderValue)>,
) -> Result<(), Own> {
    let sent = request.headers.get(ORIGIN);
    let origin = if cors.allows_any() {
        // Never the client's own origin: with credentials, that would open the route to every site.
        Some(HeaderValue::from_static("*"))
    } else {
        out.push((VARY, HeaderValue::from_static("Origin")));
        sent.filter(|origin| origin.to_str().is_ok_and(|origin| cors.allows(origin))).cloned()
    };
    let is_options = request.method == Method::OPTIONS;
    let is_preflight =
        is_options && sent.is_some() && request.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD);
    let Some(origin) = origin else {
        return if is_preflight { Err(Own::empty(StatusCode::NO_CONTENT)) } else { Ok(()) };
    };
    let asked = |name| request.headers.get(name).cloned();
    let listed = |tokens: &Option<_>| tokens.clone().map(|crate::model::Tokens(value)| value);
    let fields = [
        (ACCESS_CONTROL_ALLOW_ORIGIN, Some(origin)),
        (
            ACCESS_CONTROL_ALLOW_CREDENTIALS,
            cors.credentials.then(|| HeaderValue::from_static("true")),
        ),
        (
            ACCESS_CONTROL_ALLOW_METHODS,
            listed(&cors.methods).or_else(|| asked(ACCESS_CONTROL_REQUEST_METHOD)),
        ),
        (
            ACCESS_CONTROL_ALLOW_HEADERS,
            listed(&cors.headers).or_else(|| asked(ACCESS_CONTROL_REQUEST_HEADERS)),
        ),
        (ACCESS_CONTROL_EXPOSE_HEADERS, listed(&cors.expose)),
        (ACCESS_CONTROL_MAX_AGE, cors.max_age.map(|age| age.0.as_secs().into())),
    ];
    let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
    out.extend(fields.filter(|(_, value)| !value.is_empty()));
    let is_answered = is_preflight || is_options && !cors.forwards_options;
    if is_answered { Err(Own::empty(StatusCode::NO_CONTENT)) } else { Ok(()) }
}

pub(super) fn remove_grants(headers: &mut HeaderMap) {
    headers.remove(ACCESS_CONTROL_ALLOW_ORIGIN);
    headers.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
}
