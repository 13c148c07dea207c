use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, de};

use super::parse::{deserialize_from_str, written_as};

/// A length of time, written like `500ms`, `1m 30s` or `30d`. Zero only where `ZERO` allows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Period<const ZERO: bool = false>(pub(crate) Duration);

impl<const ZERO: bool> Period<ZERO> {
    /// The longest life that browsers give a cookie. It also keeps deadlines from overflowing.
    const MAX_DAYS: u64 = 400;

    pub(crate) const fn secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl<const ZERO: bool> FromStr for Period<ZERO> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = text
            .parse::<Span>()
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .ok()
            .and_then(|time| Duration::try_from(time).ok())
            .ok_or_else(|| {
                format!(
                    "{text:?} is not a length of time: write it like \"500ms\", \"30s\" or \"2h\""
                )
            })?;
        if time.is_zero() && !ZERO {
            return Err("this time cannot be zero: for no limit, give a long one".to_owned());
        }
        if time > Duration::from_secs(Self::MAX_DAYS * 86_400) {
            return Err(format!("{text:?} is too long: the most is {} days", Self::MAX_DAYS));
        }
        Ok(Self(time))
    }
}

deserialize_from_str!(Period<false>, "a time with its unit, such as \"30s\"", TIME);
deserialize_from_str!(Period<true>, "a time with its unit, such as \"30s\"", TIME);

/// A number of bytes, written like `4096`, `32KiB`, `1MB` or `unlimited`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Size(pub(crate) u64);

impl Size {
    pub(super) const UNLIMITED: Self = Self(u64::MAX);
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
        let scale: Option<u64> = match unit {
            "unlimited" if number.is_empty() => return Ok(Self::UNLIMITED),
            "" | "b" => Some(1),
            "kb" => Some(1_000),
            "mb" => Some(1_000_000),
            "gb" => Some(1_000_000_000),
            "kib" | "ki" => Some(1 << 10),
            "mib" | "mi" => Some(1 << 20),
            "gib" | "gi" => Some(1 << 30),
            _ => None,
        };
        let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
        let size = number.zip(scale).map(|(number, scale)| Self((number * scale as f64) as u64));
        size.ok_or_else(|| {
            format!("{text:?} is not a size: write it like \"32KiB\", \"10MB\" or \"unlimited\"")
        })
    }
}

written_as!(
    Size,
    either([of::<u64>(), text(r"[+-]?[0-9.]+\s*(?i:b|kb|mb|gb|kib?|mib?|gib?)?|(?i:unlimited)")])
);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(
            untagged,
            expecting = "this is not a size: write it like 4096, \"32KiB\" or \"unlimited\""
        )]
        enum Written {
            Bytes(u64),
            Text(String),
        }
        match Written::deserialize(input)? {
            Written::Bytes(bytes) => Ok(Self(bytes)),
            Written::Text(text) => text.trim().parse().map_err(de::Error::custom),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_with_their_units() {
        for (text, millis) in
            [("500ms", 500), ("1.5s", 1500), ("1m 30s", 90_000), ("1d", 86_400_000)]
        {
            assert_eq!(text.parse::<Period>().unwrap().0.as_millis(), millis);
        }
        for text in ["30", "-1s", "0s", "401d", "soon"] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
        assert_eq!("0s".parse(), Ok(Period::<true>::secs(0)));
    }
}
