use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use miette::{Diagnostic, LabeledSpan, NamedSource, SourceCode};

/// Why a file is refused. It displays as one line: `FILE:LINE:COLUMN: cause: advice`.
#[derive(Debug, thiserror::Error)]
#[error("{summary}")]
pub(crate) struct Error {
    summary: String,
    snippet: Option<Box<Snippet>>,
}

#[derive(Debug)]
struct Snippet {
    source: NamedSource<Arc<str>>,
    span: Range<usize>,
}

impl Error {
    /// An error that has no line, such as a file that cannot be read.
    pub(crate) fn in_file(name: &str, message: &str) -> Self {
        Self { summary: one_line(&format!("{name}: {message}")), snippet: None }
    }

    pub(super) fn at(name: &str, text: &Arc<str>, span: Range<usize>, message: &str) -> Self {
        let start = text.floor_char_boundary(span.start);
        let (before, after) = text.split_at(start);
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;

        let line_end = start + after.lines().next().map_or(0, str::len);
        let span = start..text.ceil_char_boundary(span.end).clamp(start, line_end);
        let mut nearby = text.lines().skip(line.saturating_sub(2)).take(3);
        let snippet = nearby
            .all(|line| fits_a_terminal(line) && !may_hold_a_secret(line))
            .then(|| Box::new(Snippet { source: NamedSource::new(name, text.clone()), span }));
        Self { summary: one_line(&format!("{name}:{line}:{column}: {message}")), snippet }
    }
}

impl Diagnostic for Error {
    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.snippet.as_ref()?.source)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let span = self.snippet.as_ref()?.span.clone();
        Some(Box::new(std::iter::once(LabeledSpan::at(span, "here"))))
    }
}

fn fits_a_terminal(line: &str) -> bool {
    line.len() <= 1000 && !line.contains(|c: char| c.is_control() && c != '\t')
}

/// An excerpt ends up in logs. A secret may stand in a webhook's URL, in a header, or under a key
/// that is refused for that very reason.
fn may_hold_a_secret(line: &str) -> bool {
    const WORDS: [&str; 8] =
        ["://", "headers", "authorization", "token", "password", "secret", "api-key", "api_key"];
    let line = line.to_ascii_lowercase();
    WORDS.iter().any(|word| line.contains(word))
}

/// Messages quote the file, so they may hold anything. A long one keeps its place and its advice.
fn one_line(message: &str) -> String {
    const KEPT: usize = 600;
    if message.len() <= 2 * KEPT {
        return Printable(message).to_string();
    }
    let head = &message[..message.floor_char_boundary(KEPT)];
    let tail = &message[message.ceil_char_boundary(message.len() - KEPT)..];
    format!("{}…{}", Printable(head), Printable(tail))
}

struct Printable<'a>(&'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0
            .chars()
            .try_for_each(|c| if c.is_control() { c.escape_debug().fmt(f) } else { c.fmt(f) })
    }
}
