//! The value of the issued cookie: `ID[.TAG][.PIN]...`.
//!
//! All the routes of a host share the cookie, so persistent affinity adds a pin for each backend
//! and changes nothing before the pins. A `TAG` is the single endpoint that earlier releases wrote.
//! It is never written now, but stays where it is: routes without affinity hash it with the id.

use std::fmt;

use xxhash_rust::xxh3::xxh3_64;

/// Keeps a visitor on one endpoint of one backend. Both are hashes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pin {
    /// 24 bits.
    pub(crate) backend: u32,
    pub(crate) endpoint: u32,
}

impl Pin {
    const LENGTH: usize = ".bbbbbb-eeeeeeee".len();

    /// The pin that `value` ends with, and what comes before it.
    fn split_last(value: &[u8]) -> Option<(&[u8], Self)> {
        let (before, pin) = value.split_last_chunk::<{ Self::LENGTH }>()?;
        if pin[0] != b'.' || pin[7] != b'-' {
            return None;
        }
        let number = |digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        Some((before, Self { backend: number(&pin[1..7])?, endpoint: number(&pin[8..])? }))
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, ".{:06x}-{:08x}", self.backend, self.endpoint)
    }
}

/// The first digits of an id that keeps its visitor on this variant. Clients keep it in cookies, so
/// it must not change between releases.
pub(super) fn mark(variant: &str) -> [u8; 8] {
    let hash = xxh3_64(variant.as_bytes());
    std::array::from_fn(|digit| b"0123456789abcdef"[(hash >> (4 * digit)) as usize & 0xf])
}

pub(crate) fn id(value: &[u8]) -> &[u8] {
    value.split(|&byte| byte == b'.').next().unwrap_or_default()
}

/// The value of a `name=value` pair, without quotes, if it has this name.
#[inline]
pub(crate) fn value_in<'a>(pair: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let after_name = pair.trim_ascii_start().strip_prefix(name.as_bytes())?;
    match after_name.trim_ascii_start().strip_prefix(b"=")?.trim_ascii() {
        [b'"', value @ .., b'"'] | value => Some(value),
    }
}

pub(crate) fn has_id(value: &[u8]) -> bool {
    value.first().is_some_and(|first| *first != b'.')
}

/// The whole value, if it is one that the proxy wrote. Any other is not the proxy's to renew.
pub(crate) fn as_issued(value: &[u8]) -> Option<&str> {
    let is_ours = id(value).len() == 32
        && value.iter().all(|byte| byte.is_ascii_hexdigit() || b".-".contains(byte));
    str::from_utf8(value).ok().filter(|_| is_ours)
}

pub(crate) fn without_pins(mut value: &[u8]) -> &[u8] {
    while let Some((before, _)) = Pin::split_last(value) {
        value = before;
    }
    value
}

/// The newest first.
pub(crate) fn pins(mut value: &[u8]) -> impl Iterator<Item = Pin> {
    std::iter::from_fn(move || {
        let (before, pin) = Pin::split_last(value)?;
        value = before;
        Some(pin)
    })
}
