//! Puts the demo's view on a terminal, redrawn in place, or into a pipe, line by line.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};
use std::{env, iter};

use terminal_size::{Height, Width, terminal_size};

use super::view;
use crate::admin::api::Status;
use crate::cli::output::join;

const LINE_EVERY: Duration = Duration::from_secs(2);

pub(super) enum Screen {
    /// The cursor rests at the top of the frame. So a log line or a typed key pushes the next frame
    /// down instead of tearing it, and the lines above, which people copy, are never touched.
    Terminal {
        rows: usize,
    },
    Plain {
        next_line: Instant,
        problems: Vec<String>,
    },
}

impl Screen {
    pub(super) fn new() -> Self {
        if io::stdout().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb") {
            Self::Terminal { rows: 0 }
        } else {
            Self::Plain { next_line: Instant::now(), problems: Vec::new() }
        }
    }

    pub(super) fn show(&mut self, status: &Status) -> io::Result<()> {
        let problems = view::problems(status);
        match self {
            Self::Terminal { rows } => {
                let frame = fit(view::bars(status), &problems);
                *rows = frame.len();
                // Each row erases what is right of it, and the last what is below, without flicker.
                let text = join(&frame).replace('\n', "\x1b[K\n");
                write(&format!("\r{text}\x1b[J\x1b[{rows}A"))
            }
            Self::Plain { next_line, problems: known } => {
                if problems != *known {
                    *known = problems;
                    write(&join(known))?;
                }
                if Instant::now() >= *next_line {
                    *next_line = Instant::now() + LINE_EVERY;
                    write(&join(&[view::summary(status)]))?;
                }
                Ok(())
            }
        }
    }

    pub(super) fn print(&self, lines: &[String]) -> io::Result<()> {
        write(&join(lines))
    }
}

/// Leaves the last frame in sight, with the cursor below it.
impl Drop for Screen {
    fn drop(&mut self) {
        if let Self::Terminal { rows } = *self {
            let _ = write(&format!("\r\x1b[K{}", "\n".repeat(rows)));
        }
    }
}

/// Cuts bars and folds problems to the terminal's size: a frame that wrapped or scrolled could not
/// be drawn over.
fn fit(bars: Vec<String>, problems: &[String]) -> Vec<String> {
    let (Width(columns), Height(rows)) = terminal_size().unwrap_or((Width(80), Height(24)));
    let (columns, rows) = (usize::from(columns.max(2) - 1), usize::from(rows.max(2) - 1));
    let bars = bars.into_iter().map(|line| line.chars().take(columns).collect());
    let problems = join(problems);
    let problems = problems.lines().flat_map(|line| {
        let characters: Vec<_> = line.chars().collect();
        characters.chunks(columns).map(String::from_iter).collect::<Vec<_>>()
    });
    iter::once(String::new()).chain(bars).chain(problems).take(rows).collect()
}

fn write(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}
