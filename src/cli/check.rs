//! `splitway check`

use std::path::PathBuf;

use super::output::print;
use super::overview;
use crate::admin;
use crate::source::file;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The file to validate, with the certificates that it names
    file: PathBuf,
    /// Read it as `run --kubernetes` would; no cluster is asked
    #[arg(long)]
    kubernetes: bool,
}

pub(super) fn run(args: &Args) -> miette::Result<()> {
    let load = if args.kubernetes { file::load_beside_cluster } else { file::load_alone };
    let loaded = load(&args.file)?;
    let routes = admin::describe(&file::snapshot(&loaded)).routes;
    let count = match routes.len() {
        1 => "1 route".to_owned(),
        count => format!("{count} routes"),
    };
    let mut lines = vec![format!("{} is valid: {count}", args.file.display())];
    for route in &routes {
        for rule in &route.rules {
            let shares = rule.variants.iter().map(|each| format!("{} {}", each.name, each.wanted));
            lines.push(String::new());
            lines.extend(overview::rule(&route.name, rule));
            if !rule.variants.is_empty() {
                lines.push(format!("  split: {}", overview::list(shares)));
            }
        }
    }
    print(&lines)
}
