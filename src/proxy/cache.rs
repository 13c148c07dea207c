//! Keeps an answer out of shared caches, and leaves the browser's own cache alone.

use http::header::{CACHE_CONTROL, Entry};
use http::{HeaderMap, HeaderName, HeaderValue};

const PRIVATE: HeaderValue = HeaderValue::from_static("private");

pub(super) fn make_private(headers: &mut HeaderMap) {
    // Caches obey the headers that address them by name before `Cache-Control` (RFC 9213).
    let targeted = |name: &&HeaderName| {
        let name = name.as_str();
        name.ends_with("-cache-control")
            || matches!(name, "surrogate-control" | "edge-control" | "x-accel-expires")
    };
    for name in headers.keys().filter(targeted).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }

    let mut old = match headers.entry(CACHE_CONTROL) {
        Entry::Occupied(old) => old,
        Entry::Vacant(none) => {
            none.insert(PRIVATE);
            return;
        }
    };
    // `private="field"` goes too: it allows a shared cache to store the rest.
    let shared =
        |directive: &[u8]| ["public", "private", "s-maxage"].iter().any(|name| is(directive, name));
    let mut value = b"private".to_vec();
    for directive in old.iter().flat_map(directives).filter(|directive| !shared(directive)) {
        value.extend_from_slice(b", ");
        value.extend_from_slice(directive);
    }
    old.insert(HeaderValue::from_bytes(&value).unwrap_or(PRIVATE));
}

/// Such an answer never changes under its URL, so it is the same in every variant that has it.
pub(super) fn is_immutable(headers: &HeaderMap) -> bool {
    headers
        .get_all(CACHE_CONTROL)
        .iter()
        .flat_map(directives)
        .any(|directive| is(directive, "immutable"))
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
    let before_value = directive.split(|&byte| byte == b'=').next().unwrap_or_default();
    before_value.trim_ascii().eq_ignore_ascii_case(name.as_bytes())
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
            make_private(&mut headers);
            let now: Vec<_> = directives(&headers[CACHE_CONTROL]).collect();
            prop_assert_eq!(now[0], b"private");
            prop_assert!(!now.iter().any(|directive| is(directive, "public") || is(directive, "s-maxage")));
        }
    }
}
