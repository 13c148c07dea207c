//! When a certificate is ordered, and when a failed order is tried again.

use std::time::Duration;

use jiff::Timestamp;

use crate::tls::Validity;

const HOUR: Duration = Duration::from_secs(3600);

/// `None` once a third of its life is left, which gives a failing renewal time to be noticed.
pub(super) fn until_renewal(validity: Validity, now: Timestamp) -> Option<Duration> {
    let left = Duration::try_from(validity.until.duration_since(now)).ok()?;
    left.checked_sub(validity.lifetime() / 3).filter(|wait| !wait.is_zero())
}

/// The least time between two certificates. Under a wrong clock each would seem due as it arrives.
pub(super) fn rest(held: Option<Validity>) -> Duration {
    held.map_or(HOUR, |held| held.lifetime() / 10).clamp(Duration::from_secs(1), 24 * HOUR)
}

/// The pause after a failure that follows so many others. Authorities allow only a few failed
/// validations an hour, so those start with a longer one.
pub(super) fn back_off(failures: u32, is_limited: bool, held: Option<Validity>) -> Duration {
    let first = Duration::from_secs(if is_limited { 60 } else { 2 });
    // A short-lived certificate must still get several attempts before it expires.
    let longest = held.map_or(6 * HOUR, |held| held.lifetime() / 30).clamp(first, 6 * HOUR);
    first.saturating_mul(2u32.saturating_pow(failures)).min(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ninety_days_are_renewed_after_sixty_and_failures_wait_ever_longer() {
        let day = |number: u32| Timestamp::UNIX_EPOCH + 24 * HOUR * number;
        let validity = Validity { from: day(0), until: day(90) };
        assert_eq!(until_renewal(validity, day(59)), Some(24 * HOUR));
        assert_eq!([60, 91].map(|now| until_renewal(validity, day(now))), [None; 2]);

        let minutes = |failures| back_off(failures, true, Some(validity)).as_secs() / 60;
        assert_eq!([0, 1, 2, 8, 9, 1000].map(minutes), [1, 2, 4, 256, 360, 360]);
        assert_eq!(back_off(1, false, None).as_secs(), 4);
        let short = Validity { until: day(5), ..validity };
        assert_eq!(back_off(1000, false, Some(short)), 4 * HOUR);
    }
}
