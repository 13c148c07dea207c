//! The many ways to spell one path. `docs/http.md` says which of them mean the same here, and why.

use std::borrow::Cow;
use std::fmt::Write;

/// A path with nothing that could be read in two ways, as nearly all are.
pub(crate) fn is_plain(path: &str) -> bool {
    let mut previous = 0;
    path.bytes().all(|byte| match (std::mem::replace(&mut previous, byte), byte) {
        (b'/', b'/' | b'.') => false,
        (_, byte) => byte == b'/' || is_ordinary(byte),
    })
}

/// What a segment may hold unescaped (RFC 3986, section 3.3), but for `;`, which some servers cut at.
fn is_ordinary(byte: u8) -> bool {
    byte.is_ascii_alphanumeric()
        || matches!(
            byte,
            b'-' | b'.' | b'_' | b'~' | b'!' | b'$' | b'&'..=b',' | b'=' | b':' | b'@'
        )
}

/// Resolves `.` and `..`, also where a dot is `%2e` (RFC 3986, section 5.2.4).
pub(crate) fn without_dot_segments(path: &str) -> Cow<'_, str> {
    let dots = |segment: &str| match segment.len() <= 6 {
        true => [".", ".."]
            .iter()
            .position(|dots| segment.to_ascii_lowercase().replace("%2e", ".") == *dots),
        false => None,
    };
    if path.split('/').all(|segment| dots(segment).is_none()) {
        return Cow::Borrowed(path);
    }
    let (mut kept, mut ends_in_dots) = (Vec::new(), false);
    for segment in path.split('/').skip(1) {
        ends_in_dots = dots(segment).is_some();
        match dots(segment) {
            None => kept.push(segment),
            Some(0) => {}
            Some(_) => drop(kept.pop()),
        }
    }
    kept.extend(ends_in_dots.then_some(""));
    Cow::Owned(format!("/{}", kept.join("/")))
}

/// The spelling that routes are compared in: single slashes, ordinary characters unescaped, and all
/// others escaped in upper case. `None` for a malformed escape or a NUL.
pub(crate) fn canonical(path: &str) -> Option<String> {
    let mut out = String::with_capacity(path.len());
    let mut bytes = path.bytes();
    while let Some(written) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        let byte = if written == b'%' { (digit()? * 16 + digit()?) as u8 } else { written };
        match (written, byte) {
            (_, 0) => return None,
            (b'/', _) if out.ends_with('/') => {}
            (b'/' | b';', _) => out.push(byte.into()),
            _ if is_ordinary(byte) => out.push(byte.into()),
            _ => write!(out, "%{byte:02X}").ok()?,
        }
    }
    Some(out)
}

/// Whether some server would find a `.` or `..` segment in a path that was put together from parts.
pub(crate) fn can_climb(path: &str) -> bool {
    let has_dots = |path: &String| without_dot_segments(path) != **path;
    !is_plain(path)
        && canonical(path)
            .is_none_or(|it| has_dots(&it) || other_readings(&it).iter().any(has_dots))
}

/// What else a server may take a canonical path for: some read an escaped slash or a backslash as
/// a slash, and some drop what follows a `;` in a segment, before or after they do that.
pub(crate) fn other_readings(canonical: &str) -> Vec<String> {
    let steps: [fn(&str) -> String; 4] = [
        |path| path.replace("%2F", "/"),
        |path| path.replace("%5C", "/"),
        |path| path.replace("%3B", ";"),
        |path| {
            path.split('/')
                .flat_map(|segment| segment.split(';').next())
                .collect::<Vec<_>>()
                .join("/")
        },
    ];
    if !["%2F", "%5C", "%3B", ";"].iter().any(|mark| canonical.contains(mark)) {
        return Vec::new();
    }
    // Any of the steps, with parameters dropped first, last, or not at all.
    let mut readings = vec![canonical.to_owned()];
    for step in [steps[3], steps[0], steps[1], steps[2], steps[3]] {
        let stepped: Vec<_> = readings.iter().map(|reading| step(reading)).collect();
        readings.extend(stepped);
        readings.sort_unstable();
        readings.dedup();
    }
    readings
        .iter()
        .filter(|reading| *reading != canonical)
        .filter_map(|reading| self::canonical(reading))
        .collect()
}

/// What follows the first `count` segments, of which empty ones are not counted.
pub(crate) fn after_segments(mut path: &str, count: usize) -> &str {
    for _ in 0..count {
        path = path.trim_start_matches('/');
        path = &path[path.find('/').unwrap_or(path.len())..];
    }
    path
}

/// URL parsers take what follows a leading `//` or `/\` for a host, and the path to begin after it.
pub(crate) fn with_plain_start(path: &str) -> String {
    let rest = path.trim_start_matches('/');
    rest.strip_prefix('\\').map_or_else(|| format!("/{rest}"), |rest| format!("/%5C{rest}"))
}
