//! Settles which host a request is for, so that the proxy and the backend cannot disagree.

use http::header::{Entry, HOST};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderValue, Uri, Version};

use super::reason::Reason;

/// Leaves the request with one `Host` and a target without an authority, and returns that `Host`.
pub(super) fn settle(head: &mut Parts) -> Result<HeaderValue, Reason> {
    let from_target = match head.uri.authority() {
        Some(authority) => {
            let host = HeaderValue::from_str(authority.as_str()).map_err(|_| Reason::BadHost)?;
            let path = head.uri.path_and_query().cloned();
            head.uri = Uri::from(path.unwrap_or(PathAndQuery::from_static("/")));
            Some(host)
        }
        None => None,
    };
    let host = match (head.headers.entry(HOST), from_target) {
        (Entry::Occupied(hosts), from_target) => {
            let agrees =
                |other: &HeaderValue| other.as_bytes().eq_ignore_ascii_case(hosts.get().as_bytes());
            if hosts.iter().nth(1).is_some() || !from_target.as_ref().is_none_or(agrees) {
                return Err(Reason::BadHost);
            }
            hosts.get().clone()
        }
        (Entry::Vacant(slot), Some(host)) if head.version != Version::HTTP_11 => {
            slot.insert(host).clone()
        }
        (Entry::Vacant(_), _) => return Err(Reason::BadHost),
    };
    Ok(host)
}
