//! `splitway status`

use super::output::{print, print_json};
use super::overview;
use super::target::{Target, block_on};
use crate::admin::api::{Status, Variant};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// Print the JSON of /api/v1/routes
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> miette::Result<()> {
    let (client, _) = args.target.locate()?;
    let status = block_on(client.status())??;
    if args.json { print_json(&status) } else { print(&lines(&status)) }
}

fn lines(status: &Status) -> Vec<String> {
    let mut lines = Vec::new();
    for route in &status.routes {
        for rule in &route.rules {
            lines.extend(overview::rule(&route.name, rule));
            lines.extend(table(&rule.variants));
            lines.push(String::new());
        }
    }
    // Last, where they stay in sight however many routes there are.
    for problem in &status.problems {
        lines.push(format!("Problem with {}:", problem.source));
        lines.extend(problem.message.lines().map(|line| format!("  {line}")));
    }
    if status.problems.is_empty() {
        lines.push("No problems in the configuration.".to_owned());
    }
    lines
}

fn table(variants: &[Variant]) -> Vec<String> {
    const HEADINGS: [&str; 7] =
        ["VARIANT", "WANTED", "OBSERVED", "REQUESTS", "5XX", "IN FLIGHT", "ENDPOINTS"];
    let mut rows = vec![HEADINGS.map(String::from)];
    rows.extend(variants.iter().map(|variant| {
        [
            variant.name.clone(),
            variant.wanted.to_string(),
            variant.observed.map_or("-".to_owned(), |share| share.to_string()),
            variant.requests.to_string(),
            variant.errors.to_string(),
            variant.in_flight.to_string(),
            health(variant),
        ]
    }));
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or_default();
    let [name_width, widths @ .., _] = std::array::from_fn::<_, { HEADINGS.len() }, _>(width);
    let lines = rows.iter().map(|[name, numbers @ .., health]| {
        let numbers = numbers.iter().zip(widths).map(|(cell, width)| format!("  {cell:>width$}"));
        format!("  {name:name_width$}{}  {health}", numbers.collect::<String>())
    });
    lines.collect()
}

fn health(variant: &Variant) -> String {
    let unusable = variant.endpoints.iter().filter(|endpoint| !endpoint.usable);
    let unusable: Vec<_> = unusable.map(|endpoint| endpoint.address).collect();
    match (variant.endpoints.len(), unusable.len()) {
        (0, _) => "none".to_owned(),
        (all, 0) => format!("{all}/{all} usable"),
        (all, down) => format!("{}/{all} usable; down: {}", all - down, overview::list(unusable)),
    }
}
