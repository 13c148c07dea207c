//! Keeps an answer out of shared caches, and leaves the browser's own cache alone.

pub(super) mod names;

use http::header::{CACHE_CONTROL, CONTENT_TYPE, DATE, EXPIRES, SERVER};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

const PRIVATE: HeaderValue = HeaderValue::from_static("private");

/// What an answer's headers say to caches. Every answer of a split is read, so it takes one pass.
#[derive(Default)]
pub(super) struct Said {
    has_cache_control: bool,
    /// A header addresses some cache by name, which then obeys it before `Cache-Control` (RFC 9213).
    has_targeted: bool,
    is_private: bool,
    is_unstored: bool,
    /// Some directive allows a shared cache to store it.
    is_shared: bool,
    is_immutable: bool,
    /// It has a `max-age` or an `s-maxage` over 0, or an `Expires`.
    is_fresh: bool,
    /// It has a `max-age` of 0, or `no-cache`.
    is_stale: bool,
}

/// An answer that never changes under its URL, and so is the same in every variant that has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lasting {
    Page,
    File,
}

impl Said {
    pub(super) fn by(headers: &HeaderMap) -> Self {
        let mut said = Self::default();
        for (name, value) in headers {
            match *name {
                CACHE_CONTROL => {}
                CONTENT_TYPE | DATE | SERVER => continue,
                EXPIRES => {
                    said.is_fresh = true;
                    continue;
                }
                _ => {
                    said.has_targeted |= is_targeted(name);
                    continue;
                }
            }
            said.has_cache_control = true;
            for directive in directives(value) {
                if directive.eq_ignore_ascii_case(b"private") {
                    said.is_private = true;
                } else {
                    said.is_shared |= says_who_may_store(directive);
                    said.is_immutable |= is(directive, "immutable");
                    let is_age = is(directive, "max-age") || is(directive, "s-maxage");
                    said.is_fresh |= is_age && !directive.ends_with(b"=0");
                    said.is_stale |=
                        is_age && directive.ends_with(b"=0") || is(directive, "no-cache");
                    said.is_unstored |= is(directive, "no-store");
                }
            }
        }
        said
    }

    /// Whether the backend means a shared cache to serve the answer without asking again.
    pub(super) fn lets_caches_store(&self) -> bool {
        self.has_targeted
            || (self.is_shared && !self.is_stale || self.is_fresh)
                && !self.is_private
                && !self.is_unstored
    }

    pub(super) fn lasting(
        &self,
        path: &str,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Option<Lasting> {
        // A variant that lacks a file answers 404, or with its front page. Neither may be shared.
        let has_it = matches!(status.as_u16(), 200 | 206 | 304);
        if !has_it || !self.is_immutable && !names::is_named_by_content(path) {
            return None;
        }
        match is_html(headers) {
            true => (!names::is_asset(path)).then_some(Lasting::Page),
            false if path.ends_with('/') => Some(Lasting::Page),
            false => Some(Lasting::File),
        }
    }

    /// An answer that says nothing needs it too, since caches then guess how long to keep it.
    pub(super) fn make_private(&self, headers: &mut HeaderMap) {
        if self.has_targeted {
            for name in headers.keys().filter(|name| is_targeted(name)).cloned().collect::<Vec<_>>()
            {
                headers.remove(name);
            }
        }
        if !self.has_cache_control {
            headers.insert(CACHE_CONTROL, PRIVATE);
        } else if self.is_shared || !self.is_private {
            let mut value = b"private".to_vec();
            let old = headers.get_all(CACHE_CONTROL).iter().flat_map(directives);
            for directive in old.filter(|directive| !says_who_may_store(directive)) {
                value.extend_from_slice(b", ");
                value.extend_from_slice(directive);
            }
            headers.insert(CACHE_CONTROL, HeaderValue::from_bytes(&value).unwrap_or(PRIVATE));
        }
    }
}

pub(super) fn is_html(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(starts_as_html)
}

/// For a `Content-Type`, or an `Accept` that puts HTML first.
#[inline]
pub(super) fn starts_as_html(value: &HeaderValue) -> bool {
    value
        .as_bytes()
        .first_chunk::<9>()
        .is_some_and(|start| start.eq_ignore_ascii_case(b"text/html"))
}

fn is_targeted(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.ends_with("-cache-control")
        || matches!(name, "surrogate-control" | "edge-control" | "x-accel-expires")
}

/// `private="field"` is among them: it allows a shared cache to store the rest.
fn says_who_may_store(directive: &[u8]) -> bool {
    ["public", "private", "s-maxage"].iter().any(|name| is(directive, name))
}

/// Whether the backend has said that the body must arrive as it is.
pub(super) fn forbids_transform(headers: &HeaderMap) -> bool {
    headers.get_all(CACHE_CONTROL).iter().flat_map(directives).any(|it| is(it, "no-transform"))
}

/// Splits at the commas that are outside quotes.
fn directives(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    let mut quoted = false;
    let items = value.as_bytes().split(move |&byte| {
        quoted ^= byte == b'"';
        byte == b',' && !quoted
    });
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

fn is(directive: &[u8], name: &str) -> bool {
    directive.split_at_checked(name.len()).is_some_and(|(start, rest)| {
        start.eq_ignore_ascii_case(name.as_bytes())
            && matches!(rest.trim_ascii_start(), [] | [b'=', ..])
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn whatever_an_answer_said_it_ends_up_private(said in "([,=\" ]|[Pp]ublic|s-maxage|private|[!-~]){0,12}") {
            let mut headers = HeaderMap::from_iter([(CACHE_CONTROL, said.parse().unwrap())]);
            Said::by(&headers).make_private(&mut headers);
            let now: Vec<_> = directives(&headers[CACHE_CONTROL]).collect();
            prop_assert!(now.contains(&&b"private"[..]));
            prop_assert!(!now.iter().any(|directive| is(directive, "public") || is(directive, "s-maxage")));
        }
    }
}
