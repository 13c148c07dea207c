//! The lines about a rule that `check` and `status` share, and lists and tables.

use std::fmt::Display;

use crate::admin::api::Rule;

/// What the rule matches, and how it picks a variant.
pub(super) fn rule(route: &str, rule: &Rule) -> Vec<String> {
    let mut lines = vec![format!("{route}: {}", list(&rule.matches))];
    if rule.variants.is_empty() {
        lines.push("  redirect only: it has no backend".to_owned());
    } else if !rule.sticky.is_empty() {
        lines.push(format!("  sticky: {}", list(&rule.sticky)));
    }
    lines.extend(rule.experiments.iter().map(|joined| format!("  experiment: {joined}")));
    let overrides = rule.overrides.iter();
    lines.extend(overrides.map(|each| format!("  override: {} when {}", each.to, each.when)));
    lines
}

pub(super) fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Indented columns. The first is aligned left, and so is the last if it `ends_in_words`.
pub(super) fn table(
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
    ends_in_words: bool,
) -> Vec<String> {
    let headings = Vec::from_iter(headings.iter().map(ToString::to_string));
    let rows = Vec::from_iter([headings].into_iter().chain(rows));
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(String::len).max();
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let width = width(column).unwrap_or_default();
            match column {
                0 => format!("  {cell:width$}"),
                _ if ends_in_words && column + 1 == row.len() => format!("  {cell}"),
                _ => format!("  {cell:>width$}"),
            }
        });
        cells.collect()
    };
    rows.iter().map(line).collect()
}
