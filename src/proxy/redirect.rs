use http::HeaderValue;

use super::inbound::Inbound;
use crate::model::{PathMatch, Redirect, split_port};

/// Where the request is sent, or `None` if it is there already.
pub(super) fn location(
    redirect: &Redirect,
    request: &Inbound,
    https: bool,
    path: &str,
    matched: &PathMatch,
) -> Option<HeaderValue> {
    let (host, port) = split_port(request.host.as_bytes());
    let host = String::from_utf8_lossy(host).to_ascii_lowercase();
    let port = str::from_utf8(port).ok().and_then(|port| port.parse::<u16>().ok());
    let url = |https: bool, host: &str, port: Option<u16>, path: &str| {
        let (scheme, usual_port) = if https { ("https", 443) } else { ("http", 80) };
        let port = port
            .filter(|&port| port != usual_port)
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        let query = request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("{scheme}://{host}{port}{path}{query}")
    };
    let new_https = redirect.https.unwrap_or(https);
    let target = url(
        new_https,
        &redirect.host.as_ref().map_or(host.clone(), ToString::to_string),
        // The old scheme's port is of no use to the new one.
        redirect.port.map(u16::from).or(port.filter(|_| new_https == https)),
        &redirect.path.as_ref().map_or(path.to_owned(), |edit| edit.apply(path, matched)),
    );
    (target != url(https, &host, port, path))
        .then(|| HeaderValue::from_bytes(target.as_bytes()).ok())
        .flatten()
}
