//! When a certificate holds.

use std::time::Duration;

use jiff::Timestamp;

/// How far this machine's clock may be behind that of an issuer.
const CLOCK_SKEW: i64 = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Validity {
    pub(crate) from: Timestamp,
    pub(crate) until: Timestamp,
}

impl Validity {
    pub(crate) fn lifetime(self) -> Duration {
        self.until.duration_since(self.from).try_into().unwrap_or_default()
    }

    /// Why peers refuse the certificate at this time, as words that follow "it".
    pub(crate) fn fault(self, now: Timestamp) -> Option<String> {
        if now > self.until {
            Some(format!("expired at {}", self.until))
        } else if now.as_second() + CLOCK_SKEW < self.from.as_second() {
            Some(format!("is not valid until {}", self.from))
        } else {
            None
        }
    }

    /// Whether any renewal that runs by itself should have replaced it by now. The alert in
    /// `config/monitoring` draws the same line.
    pub(crate) fn ends_soon(self, now: Timestamp) -> bool {
        let margin = (self.lifetime() / 5).min(Duration::from_secs(14 * 86_400));
        self.until.duration_since(now).as_secs_f64() < margin.as_secs_f64()
    }
}
