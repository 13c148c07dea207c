use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use super::parse::deserialize_from_str;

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

deserialize_from_str!(Period<false>, "a time with its unit, such as \"30s\"");
deserialize_from_str!(Period<true>, "a time with its unit, such as \"30s\"");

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
