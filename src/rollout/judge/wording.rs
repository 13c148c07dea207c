//! The judge's evidence in words.

use std::time::Duration;

use libm::{exp, lgamma, log};

use super::Case;
use super::lines::Lines;
use crate::model::Rollout;
use crate::rollout::sample::{Counts, SpeedLimits};
use crate::rollout::{Evidence, Measure, Sample, Seen, words};

/// With this many requests a verdict needs no caveat: they rule out that over 0.5% fail.
const PLENTY: u64 = 600;

/// What the counts alone do not say.
#[derive(Default)]
pub(super) struct Wording {
    refusal: Option<u16>,
    limits: Option<SpeedLimits>,
}

impl Wording {
    pub(super) fn take_in(&mut self, sample: &Sample) {
        (self.refusal, self.limits) =
            (sample.refusal.or(self.refusal), sample.limits.or(self.limits));
    }

    pub(super) fn tell(
        &self,
        Case { measure, path, canary, baseline }: &Case,
        settings: &Rollout,
    ) -> String {
        let is_by_own = path.is_some() && *measure == Measure::SlowByP90;
        let limits = measure
            .speed()
            .filter(|_| !is_by_own)
            .zip(self.limits)
            .map(|(speed, limits)| limits[speed]);
        let [on_baseline, on_canary] =
            limits.unwrap_or_default().map(|it| Duration::from_millis(it.into()));
        let were = if path.is_some() { "was" } else { "were" };
        let what = match (measure, self.refusal) {
            (Measure::Errors, _) => "failed".to_owned(),
            (Measure::Refused, Some(..400)) => format!("{were} refused or sent to sign in"),
            (Measure::Refused, Some(status)) if path.is_none() => {
                format!("were refused, as with {status}")
            }
            (Measure::Refused, _) => format!("{were} refused"),
            (Measure::Redirected, _) => format!("{were} redirected"),
            (Measure::Empty, _) => "got an empty or unfinished answer".to_owned(),
            _ if is_by_own => "took over twice its usual time".to_owned(),
            _ => format!("had no complete answer within {on_canary:?}"),
        };
        let within = if on_baseline < on_canary {
            format!(" within {on_baseline:?}")
        } else {
            String::new()
        };
        let of = |counts: &Counts| format!("{} of {}", counts.bad, counts.requests());
        let with_share =
            |counts: &Counts| format!("{} ({:.1}%)", of(counts), counts.bad_share() * 100.0);
        let against = match (baseline, path) {
            (Some(baseline), Some(path)) => {
                let (canary, baseline) = (of(canary), of(baseline));
                return format!(
                    "`{path}` {what} {canary} times on the canary, and {baseline}{within} on the baseline"
                );
            }
            (Some(baseline), None) => {
                format!("against {} of the baseline's{within}", with_share(baseline))
            }
            (None, _) => {
                let ceiling = Lines::new(*measure, settings, Counts::default(), 0.0).ceiling;
                let ceiling =
                    (ceiling < 1.0).then(|| format!(" and a ceiling of {:.1}%", ceiling * 100.0));
                format!("with no healthy baseline{}", ceiling.unwrap_or_default())
            }
        };
        format!("{} of the canary's requests {what}, {against}", with_share(canary))
    }
}

pub(super) fn summary(Evidence { canary, baseline }: Evidence, is_compared: bool) -> String {
    let others =
        |it: Seen| [(it.refused, "refused"), (it.redirected, "redirected"), (it.empty, "empty")];
    let were = |count| format!("{count} {}", if count == 1 { "was" } else { "were" });
    let tell = |seen: Seen| {
        if seen.requests == 0 {
            return "there was no request".to_owned();
        }
        let is_told = |index: usize| others(canary)[index].0 > 0 || others(baseline)[index].0 > 0;
        let told = others(seen).into_iter().enumerate().filter(|(index, _)| is_told(*index));
        let told =
            String::from_iter(told.map(|(_, (count, what))| format!(", {} {what}", were(count))));
        format!("{} failed{told} and {} slow of {}", seen.errors, were(seen.slow), seen.requests)
    };
    match is_compared {
        true => {
            let link = if canary.requests.min(baseline.requests) == 0 { "and" } else { "against" };
            format!("{} on the canary, {link} {} on the baseline", tell(canary), tell(baseline))
        }
        false => format!("{} on the canary, with no healthy baseline to compare", tell(canary)),
    }
}

/// What a run's requests to the canary rule out, if they were few.
pub(super) fn caveat(canary: Counts) -> Option<String> {
    let (requests, most) = (words::requests(canary.requests()), highest_likely_share(canary)?);
    Some(match most {
        _ if canary.is_empty() => {
            "the canary had no request to judge, so nothing was ruled out".to_owned()
        }
        0.9.. => format!("the canary had {requests} in all, too few to rule anything out"),
        _ => {
            let percent = if most < 0.1 { (most * 1e3).ceil() / 10.0 } else { (most * 1e2).ceil() };
            format!(
                "the canary had {requests} in all, which rules out only that over {percent}% fail"
            )
        }
    })
}

/// The upper end of Clopper and Pearson's one-sided 95% interval. `None` for plenty of requests.
fn highest_likely_share(counts: Counts) -> Option<f64> {
    let all = Some(counts.requests()).filter(|it| *it < PLENTY)? as f64;
    let chance_of_so_few = |share: f64| {
        let of = |bad: f64| {
            let orders = lgamma(all + 1.0) - lgamma(bad + 1.0) - lgamma(all - bad + 1.0);
            exp(orders + bad * log(share) + (all - bad) * log(1.0 - share))
        };
        (0..=counts.bad).map(|bad| of(bad as f64)).sum::<f64>()
    };
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..16 {
        let middle = (low + high) / 2.0;
        *if chance_of_so_few(middle) > 0.05 { &mut low } else { &mut high } = middle;
    }
    Some(high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caveat_says_what_few_requests_rule_out() {
        let told = |good, bad| caveat(Counts { good, bad }).unwrap_or_default();
        assert!(told(0, 0).ends_with("nothing was ruled out"));
        assert!(told(1, 0).ends_with("1 request in all, too few to rule anything out"));
        assert!(
            told(14, 0).ends_with("14 requests in all, which rules out only that over 20% fail")
        );
        assert!(told(98, 2).ends_with("over 6.2% fail"));
        assert_eq!(told(600, 0), "");
    }
}
