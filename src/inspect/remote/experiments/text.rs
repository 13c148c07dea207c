//! Changes the weights in an experiment's entry, and keeps its comments and its order.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use crate::config::annotation::yaml;
use crate::model::Weights;

#[derive(Deserialize)]
struct Entry<T> {
    split: T,
}

/// `unit` is `%` or nothing.
pub(super) fn with_weights(old: &str, weights: &Weights, unit: &str) -> Result<String, String> {
    let text = old.trim_start_matches('\u{feff}');
    if !text.contains(':') {
        return Ok(weights.line(unit));
    }
    let place = |it: &Spanned<IgnoredAny>| {
        let span = it.referenced.span();
        let start = span.offset() as usize;
        start..start + span.len() as usize
    };
    let mut splices = match yaml::<Entry<BTreeMap<String, Spanned<IgnoredAny>>>>(text) {
        Ok(Entry { split }) => {
            let of = |arm: &str| weights.iter().find(|(own, _)| ***own == *arm.trim());
            let weight = |arm| of(arm).map_or(0.0, |(_, weight)| weight);
            Vec::from_iter(
                split.iter().map(|(arm, it)| (place(it), format!("{}{unit}", weight(arm)))),
            )
        }
        Err(_) => {
            vec![(place(&yaml::<Entry<_>>(text)?.split), format!("\"{}\"", weights.line(unit)))]
        }
    };
    splices.sort_by_key(|(range, _)| range.start);
    // Spans count characters.
    let mut characters = Vec::from_iter(text.chars());
    for (range, new) in splices.into_iter().rev() {
        characters.get(range.clone()).ok_or("its weights cannot be found: edit it")?;
        characters.splice(range, new.chars());
    }
    Ok(String::from_iter(characters))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_weights_change() {
        let weights = "old=90, new=10".parse().unwrap();
        for (old, new) in [
            ("old=50, new=50", "old=90, new=10"),
            ("split: {old: 50, new: 50}\nsalt: a", "split: {old: 90, new: 10}\nsalt: a"),
            (
                "# Ünï\r\nsplit:\r\n  old: '1' # a\r\n  new: 1\r\n",
                "# Ünï\r\nsplit:\r\n  old: 90 # a\r\n  new: 10\r\n",
            ),
            ("split: old=1, new=1 # a\ngoals: {}", "split: \"old=90, new=10\" # a\ngoals: {}"),
            (r#"{"split": {"old": "50%", "new": "50%"}}"#, r#"{"split": {"old": 90, "new": 10}}"#),
        ] {
            assert_eq!(with_weights(old, &weights, "").unwrap(), new);
        }
    }
}
