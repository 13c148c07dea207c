//! Headers that concern one connection, and must not cross the proxy (RFC 9110, section 7.6.1).

use http::header::{CONNECTION, COOKIE, Entry, TE};
use http::{HeaderMap, HeaderName, HeaderValue};

/// Removes the hop-by-hop headers, and those that are `unwanted`.
///
/// Do this before adding any header, so that a `Connection` token cannot remove it.
pub(super) fn strip(headers: &mut HeaderMap, unwanted: impl Fn(&str) -> bool) {
    // One pass over a few names is cheaper than hashing every name that might be there.
    let mut from = 0;
    while let Some((index, name)) = headers
        .keys()
        .enumerate()
        .skip(from)
        .find(|(_, name)| is_hop_by_hop(name.as_str()) || unwanted(name.as_str()))
    {
        let Entry::Occupied(entry) = headers.entry(name.clone()) else { break };
        from = index;
        if entry.key() != CONNECTION {
            entry.remove();
            continue;
        }
        let named = entry
            .iter()
            .flat_map(tokens)
            .filter(|token| !token.eq_ignore_ascii_case(b"keep-alive"));
        let named: Vec<_> = named.filter_map(|token| HeaderName::from_bytes(token).ok()).collect();
        entry.remove();
        for name in named {
            headers.remove(name);
            from = 0;
        }
    }
}

fn is_hop_by_hop(name: &str) -> bool {
    matches!(
        name,
        "connection" | "keep-alive" | "proxy-connection" | "te" | "transfer-encoding" | "upgrade"
    )
}

/// The items of a comma-separated header.
pub(super) fn tokens(value: &HeaderValue) -> impl DoubleEndedIterator<Item = &[u8]> {
    value.as_bytes().split(|&b| b == b',').map(<[u8]>::trim_ascii).filter(|token| !token.is_empty())
}

pub(super) fn has_token(headers: &HeaderMap, name: HeaderName, token: &str) -> bool {
    headers
        .get_all(name)
        .iter()
        .flat_map(tokens)
        .any(|item| item.eq_ignore_ascii_case(token.as_bytes()))
}

/// Strips a request, and keeps its `TE: trailers`, without which gRPC servers refuse it.
pub(super) fn strip_request(headers: &mut HeaderMap, unwanted: impl Fn(&str) -> bool) {
    let wants_trailers = has_token(headers, TE, "trailers");
    strip(headers, unwanted);
    if wants_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
}

/// HTTP/2 may split `Cookie`; HTTP/1.1 allows one (RFC 9113, section 8.2.3).
pub(super) fn join_cookies(headers: &mut HeaderMap) {
    if let Entry::Occupied(mut cookies) = headers.entry(COOKIE)
        && cookies.iter().nth(1).is_some()
    {
        let crumbs: Vec<_> = cookies.iter().map(HeaderValue::as_bytes).collect();
        if let Ok(joined) = HeaderValue::from_bytes(&crumbs.join(&b"; "[..])) {
            cookies.insert(joined);
        }
    }
}
