//! Tests that stay valid however often one looks.

use super::status::Lift;

/// The number of visitors at which the interval is tightest.
const TUNED_FOR: f64 = 5000.0;
/// How closely the sample-ratio test expects a mismatch to lie to the weights, in visitors.
const CONCENTRATION: f64 = 100.0;

/// A mean over visitors, and the variance of that mean.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mean {
    pub(super) value: f64,
    pub(super) variance: f64,
}

/// Half the width of a confidence sequence after this many visitors, in standard errors.
///
/// Waudby-Smith and others, "Time-uniform central limit theory and asymptotic confidence sequences".
pub(super) fn width(visitors: f64, alpha: f64) -> f64 {
    let scaled = visitors * (-2.0 * alpha.ln() + (1.0 - 2.0 * alpha.ln()).ln()) / TUNED_FOR;
    (2.0 * (scaled + 1.0) / scaled * ((scaled + 1.0).sqrt() / alpha).ln()).sqrt()
}

/// Fieller's interval: the ratios `r` for which `arm - r * control` is within `width` standard
/// errors of 0. So it leaves out a lift of 0 exactly when the interval of the difference does.
pub(super) fn lift(control: Mean, arm: Mean, width: f64) -> Lift {
    let excess = |mean: Mean| mean.value.powi(2) - width.powi(2) * mean.variance;
    let product = control.value * arm.value;
    let far = product + (product.powi(2) - excess(control) * excess(arm)).max(0.0).sqrt();
    Lift {
        estimate: (control.value > 0.0).then(|| arm.value / control.value - 1.0),
        low: if excess(arm) > 0.0 && far > 0.0 { excess(arm) / far - 1.0 } else { -1.0 },
        high: (excess(control) > 0.0).then(|| far / excess(control) - 1.0),
    }
}

/// The logarithm of the Bayes factor against the hypothesis that each visitor fell into an arm by
/// its share. Each pair is a share and a count. Under that hypothesis the factor ever passes `1/p`
/// with a chance of at most `p`.
///
/// Lindon and Malek, "Anytime-valid inference for multinomial count data".
pub(super) fn evidence_of_mismatch(arms: &[(f64, f64)]) -> f64 {
    let total: f64 = arms.iter().map(|(_, count)| count).sum();
    let of_arm = |&(share, count): &(f64, f64)| {
        let prior = CONCENTRATION * share;
        libm::lgamma(prior + count) - libm::lgamma(prior) - count * share.ln()
    };
    arms.iter().map(of_arm).sum::<f64>() + libm::lgamma(CONCENTRATION)
        - libm::lgamma(CONCENTRATION + total)
}

/// The visitors at which a lift of `size` is clear of 0, if its standard error is `error` now.
pub(super) fn visitors_to_show(size: f64, error: f64, visitors: f64, alpha: f64) -> f64 {
    // The width changes so slowly that a few rounds settle it.
    let round = |needed: f64, _| visitors * (error * width(needed, alpha) / size).powi(2);
    (0..8).fold(visitors, round)
}
