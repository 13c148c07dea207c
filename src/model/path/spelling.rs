//! The many ways to spell one path. `docs/http.md` says which of them mean the same here, and why.

use std::borrow::Cow;

use percent_encoding::{percent_decode_str, percent_encode_byte};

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
    for unit in units(path) {
        unit?.push_canonical(&mut out);
    }
    Some(out)
}

/// The canonical spelling, and where in `path` each of its bytes comes from, followed by the end.
pub(super) fn canonical_with_offsets(path: &str) -> Option<(String, Vec<usize>)> {
    let (mut out, mut offsets) = (String::with_capacity(path.len()), Vec::new());
    for unit in units(path) {
        let unit = unit?;
        let before = out.len();
        unit.push_canonical(&mut out);
        offsets
            .extend((0..out.len() - before).map(|n| unit.at + if unit.is_escaped { n } else { 0 }));
    }
    offsets.push(path.len());
    Some((out, offsets))
}

/// Settles only what URL libraries disagree about: which punctuation to escape, and in which case.
/// Doubled slashes and escaped letters, which none of them writes by itself, stay.
pub(crate) fn with_canonical_punctuation(path: &str) -> Option<String> {
    let mut out = String::with_capacity(path.len());
    for unit in units(path) {
        match unit? {
            Unit { byte: b'/', is_escaped: false, .. } => out.push('/'),
            Unit { byte, is_escaped: true, at }
                if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) =>
            {
                out.push_str(&path[at..at + 3]);
            }
            unit => unit.push_canonical(&mut out),
        }
    }
    Some(out)
}

/// How a server reads a path if it does not both merge slashes and decode escapes: as it is, merged,
/// or decoded.
pub(crate) fn unsettled_readings(path: &str) -> [String; 3] {
    let mut merged = Vec::from_iter(path.chars());
    merged.dedup_by(|a, b| *a == '/' && *b == '/');
    [path.to_owned(), String::from_iter(merged), with_canonical_segments(path).unwrap_or_default()]
}

/// The canonical spelling, but with every slash.
fn with_canonical_segments(path: &str) -> Option<String> {
    Some(path.split('/').map(canonical).collect::<Option<Vec<_>>>()?.join("/"))
}

/// One byte of a path, as it is written at the offset `at`.
struct Unit {
    byte: u8,
    is_escaped: bool,
    at: usize,
}

/// An item is `None` for a malformed escape or a NUL.
fn units(path: &str) -> impl Iterator<Item = Option<Unit>> {
    let mut bytes = path.bytes().enumerate();
    std::iter::from_fn(move || {
        let (at, written) = bytes.next()?;
        let is_escaped = written == b'%';
        let mut digit = || char::from(bytes.next()?.1).to_digit(16);
        let byte = match is_escaped {
            true => digit().zip(digit()).map(|(high, low)| (high * 16 + low) as u8),
            false => Some(written),
        };
        Some(byte.filter(|&byte| byte != 0).map(|byte| Unit { byte, is_escaped, at }))
    })
}

impl Unit {
    fn push_canonical(&self, out: &mut String) {
        match (self.byte, self.is_escaped) {
            (b'/', false) if out.ends_with('/') => {}
            (b'/' | b';', false) => out.push(self.byte.into()),
            (byte, _) if is_ordinary(byte) => out.push(byte.into()),
            (byte, _) => out.push_str(percent_encode_byte(byte)),
        }
    }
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

/// What a server that decodes twice may take a path for, if that is anything else. The path is valid.
pub(crate) fn twice_decoded_readings(path: &str) -> Vec<String> {
    let once = with_canonical_segments(path).unwrap_or_default();
    let mut pieces = once.split("%25");
    let mut twice = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_escape = piece.get(..2).is_some_and(|digits| {
            digits != "00" && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
        });
        twice.extend([if is_escape { "%" } else { "%25" }, piece]);
    }
    if twice == once {
        return Vec::new();
    }
    // Dot segments that appear only now may be resolved before slashes are merged, after, or never.
    let mut readings = Vec::from_iter(canonical(&twice));
    readings.extend(readings.first().map(|first| other_readings(first)).unwrap_or_default());
    let resolved =
        readings.iter().chain([&twice]).filter_map(|it| canonical(&without_dot_segments(it)));
    readings.extend(resolved.collect::<Vec<_>>());
    readings.sort_unstable();
    readings.dedup();
    readings
}

/// The same for all paths that a server which ignores case takes for one. It is only compared.
pub(crate) fn without_case(path: &str) -> Cow<'_, str> {
    if !path.bytes().any(|byte| byte.is_ascii_uppercase() || byte == b'%') {
        return Cow::Borrowed(path);
    }
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    Cow::Owned(match decoded.is_ascii() {
        true => decoded.to_ascii_lowercase(),
        // By way of upper case, as in Java and .NET, where a dotless `ı` equals `i`.
        false => decoded
            .chars()
            .flat_map(char::to_uppercase)
            .filter_map(|it| it.to_lowercase().next())
            .collect(),
    })
}

/// Whether `prefix`, which has no final slash, is whole segments at the start of `path`.
pub(crate) fn is_under(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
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
