//! Puts the demo's view on a terminal, redrawn in place, or into a pipe, line by line.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use super::view;
use crate::admin::api::Status;
use crate::cli::frame::{Frame, write};
use crate::cli::output::join;
use crate::cli::rollout::journal::Journal;
use crate::{experiment, rollout};

const LINE_EVERY: Duration = Duration::from_secs(2);

pub(super) enum Screen {
    Terminal(Frame),
    Plain {
        next_line: Instant,
        problems: Vec<String>,
        journals: HashMap<String, Journal>,
        /// By experiment.
        winners: HashMap<String, Option<String>>,
    },
}

impl Screen {
    pub(super) fn new() -> Self {
        Frame::open().map(Self::Terminal).unwrap_or_else(|| Self::Plain {
            next_line: Instant::now(),
            problems: Vec::new(),
            journals: HashMap::new(),
            winners: HashMap::new(),
        })
    }

    pub(super) fn show(
        &mut self,
        mut status: Status,
        rollouts: &[rollout::Status],
        experiments: &[experiment::Status],
        harm: String,
    ) -> io::Result<()> {
        // A route with a rollout or an experiment is shown by that.
        status.routes.retain(|route| {
            rollouts.iter().all(|rollout| rollout.name != route.name)
                && experiments.iter().all(|experiment| !experiment.routes.contains(&route.name))
        });
        match self {
            Self::Terminal(frame) => {
                frame.draw(&view::drawing(&status, rollouts, experiments, harm))
            }
            Self::Plain { next_line, problems: known, journals, winners } => {
                let problems = view::problems(&status);
                if problems != *known {
                    *known = problems;
                    write(&join(known))?;
                }
                for rollout in rollouts {
                    let mut news = journals.entry(rollout.name.clone()).or_default().news(rollout);
                    let is_verdict =
                        !news.is_empty() && rollout.phase == rollout::Phase::RolledBack;
                    news.extend(is_verdict.then(|| harm.clone()));
                    write(&join(&news))?;
                }
                for experiment in experiments {
                    let (name, winner) = (experiment.name.clone(), experiment.winner.clone());
                    if winners.insert(name, winner).as_ref() != Some(&experiment.winner) {
                        write(&join(&[view::verdict(experiment)]))?;
                    }
                }
                if Instant::now() >= *next_line && !status.routes.is_empty() {
                    *next_line = Instant::now() + LINE_EVERY;
                    write(&join(&[view::summary(&status)]))?;
                }
                Ok(())
            }
        }
    }

    pub(super) fn print(&self, lines: &[String]) -> io::Result<()> {
        write(&join(lines))
    }
}
