pub fn count(names: &[String], wanted: &str) -> usize {
    names.iter().filter(|name| *name == wanted).count()
}

/// Asserts that `wanted` has its share of `names`, within six standard deviations.
#[track_caller]
pub fn assert_share(names: &[String], wanted: &str, share: f64) {
    let (got, total) = (count(names, wanted) as f64, names.len() as f64);
    let (mean, slack) = (total * share, 6.0 * (total * share * (1.0 - share)).sqrt());
    assert!((got - mean).abs() <= slack, "{wanted} got {got} of {total}, not {mean} ± {slack:.0}");
}
