//! The redirects that a route answers with.

use http::{HeaderValue, StatusCode};

use super::inbound::Inbound;
use super::nginx;
use super::own::Own;
use super::template::Subject;
use crate::model::{PathMatch, Policy, Redirect, split_port};
use crate::table::Table;

/// `port` is the listener's, where that counts and not the one in `Host`.
pub(super) fn check(
    policy: &Policy,
    table: &Table,
    subject: &Subject,
    (port, path): (Option<u16>, &str),
    matched: &PathMatch,
) -> Result<(), Own> {
    let Subject { request, https, .. } = *subject;
    let follow = |redirect: &Redirect, host: &HeaderValue| {
        let location = match &redirect.url {
            Some(url) => subject.location(url),
            None => location(redirect, request, (https, host), (port, path), matched),
        };
        location.map_or(Ok(()), |location| Err(Own::redirect(redirect.status, location)))
    };
    let elsewhere = || {
        let root = policy.detours.as_ref().and_then(|it| it.root.as_ref()).filter(|_| path == "/");
        if let Some(root) = root.and_then(|root| subject.location(root)) {
            return Err(Own::redirect(StatusCode::FOUND, root));
        }
        policy.redirect.as_deref().map_or(Ok(()), |redirect| follow(redirect, &request.host))
    };
    if policy.detours.is_none() || https || !table.sends_to_https(policy, request.host(), path) {
        return elsewhere();
    }
    let Some(nginx) = &policy.nginx else {
        return follow(&Redirect::TO_HTTPS, &request.host).and_then(|()| elsewhere());
    };
    // ingress-nginx redirects to HTTPS last, so a host that only redirects needs no valid certificate.
    elsewhere()?;
    let host = nginx::reported_host(nginx, request).unwrap_or_else(|| request.host.clone());
    follow(&Redirect { status: nginx.redirect_status, ..Redirect::TO_HTTPS }, &host)
}

/// Adds the request's query to a target, which may have one of its own.
pub(super) fn with_query(target: String, query: Option<&str>) -> String {
    match query {
        Some(query) => format!("{target}{}{query}", if target.contains('?') { '&' } else { '?' }),
        None => target,
    }
}

/// Where the request is sent, or `None` if it is there already and may stay.
fn location(
    redirect: &Redirect,
    request: &Inbound,
    (https, host): (bool, &HeaderValue),
    (listener_port, path): (Option<u16>, &str),
    matched: &PathMatch,
) -> Option<HeaderValue> {
    let (host, port) = split_port(host.as_bytes());
    let host = String::from_utf8_lossy(host).to_ascii_lowercase();
    let port = listener_port.or_else(|| str::from_utf8(port).ok()?.parse().ok());
    let url = |https: bool, host: &str, port: Option<u16>, path: &str| {
        let (scheme, usual_port) = if https { ("https", 443) } else { ("http", 80) };
        let port = port
            .filter(|&port| port != usual_port)
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        with_query(format!("{scheme}://{host}{port}{path}"), request.uri.query())
    };
    let new_https = redirect.https.unwrap_or(https);
    let target = url(
        new_https,
        &redirect.host.as_ref().map_or(host.clone(), ToString::to_string),
        // The old scheme's port is of no use to the new one.
        redirect.port.map(u16::from).or(port.filter(|_| new_https == https)),
        &redirect.path.as_ref().map_or(path.to_owned(), |edit| edit.apply(path, matched)),
    );
    (redirect.is_unconditional || target != url(https, &host, port, path))
        .then(|| HeaderValue::from_bytes(target.as_bytes()).ok())
        .flatten()
}
