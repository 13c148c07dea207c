//! Checks a request's head, and takes out of it what must not reach a backend.

use http::header::{CONNECTION, CONTENT_TYPE, COOKIE, EXPECT, Entry, HOST, TE};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Uri, Version};

use super::forwarded;
use super::reason::Reason;
use crate::hop::{self, ConnectionOptions};

pub(super) struct Inbound {
    pub(super) method: Method,
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    /// The one host that the request is for, as the client wrote it.
    pub(super) host: HeaderValue,
    pub(super) is_grpc: bool,
    pub(super) expects_continue: bool,
}

impl Inbound {
    pub(super) fn new(head: Parts) -> Result<Self, Reason> {
        let Parts { method, uri, version, mut headers, .. } = head;
        let (mut host, mut options, mut unwanted) =
            (None, ConnectionOptions::default(), Vec::new());
        let (mut is_grpc, mut expects_continue, mut wants_trailers, mut cookies) =
            (false, false, false, 0);
        // One pass over the few headers that are there is cheaper than looking each one up.
        for (name, value) in &headers {
            let bytes = value.as_bytes();
            match *name {
                HOST if host.is_some() => return Err(Reason::BadHost),
                HOST => host = Some(value.clone()),
                CONNECTION => options.read(bytes),
                CONTENT_TYPE => is_grpc = bytes.starts_with(b"application/grpc"),
                COOKIE => cookies += 1,
                EXPECT => expects_continue = bytes.eq_ignore_ascii_case(b"100-continue"),
                TE => {
                    wants_trailers |=
                        hop::tokens(bytes).any(|token| token.eq_ignore_ascii_case(b"trailers"))
                }
                _ => {}
            }
            if hop::is_hop_by_hop(name) || forwarded::is_ours(name.as_str()) {
                unwanted.push(name.clone());
            }
        }
        for name in unwanted {
            headers.remove(name);
        }
        options.remove_named(&mut headers);
        // gRPC servers refuse a request without it.
        if wants_trailers {
            headers.insert(TE, HeaderValue::from_static("trailers"));
        }
        if cookies > 1 {
            join_cookies(&mut headers);
        }
        let host = settle_host(host, &uri, version, &mut headers)?;
        Ok(Self { method, uri, headers, host, is_grpc, expects_continue })
    }

    /// The path and query.
    pub(super) fn target(&self) -> &str {
        self.uri.path_and_query().map_or("/", PathAndQuery::as_str)
    }
}

fn settle_host(
    header: Option<HeaderValue>,
    uri: &Uri,
    version: Version,
    headers: &mut HeaderMap,
) -> Result<HeaderValue, Reason> {
    match (header, uri.authority()) {
        (Some(host), None) => Ok(host),
        (Some(host), Some(authority))
            if host.as_bytes().eq_ignore_ascii_case(authority.as_str().as_bytes()) =>
        {
            Ok(host)
        }
        (None, Some(authority)) if version != Version::HTTP_11 => {
            let host = HeaderValue::from_str(authority.as_str()).map_err(|_| Reason::BadHost)?;
            // Overrides and stickiness may read it.
            headers.insert(HOST, host.clone());
            Ok(host)
        }
        _ => Err(Reason::BadHost),
    }
}

/// HTTP/2 may split `Cookie`; HTTP/1.1 allows one (RFC 9113, section 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    if let Entry::Occupied(mut cookies) = headers.entry(COOKIE) {
        let crumbs: Vec<_> = cookies.iter().map(HeaderValue::as_bytes).collect();
        if let Ok(joined) = HeaderValue::from_bytes(&crumbs.join(&b"; "[..])) {
            cookies.insert(joined);
        }
    }
}
