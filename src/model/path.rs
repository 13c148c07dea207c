//! The paths that a route matches.

pub(crate) mod spelling;
pub(super) mod target;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::parse::deserialize_from_str;
use super::pattern::Pattern;

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ');

/// How a route's path is compared. The order is the precedence.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, schemars(transform = super::schema::aliases(&["Exact", "Prefix"])))]
pub(crate) enum PathType {
    #[serde(alias = "Exact")]
    Exact,
    /// Whole segments: `/api` takes `/api` and `/api/users`, and not `/apiary`.
    #[default]
    #[serde(alias = "Prefix")]
    Prefix,
    /// It matches from the start of the path. Against a prefix or another, the longer as written wins.
    Regex,
    /// Whatever no other route takes: an Ingress's default backend.
    #[cfg_attr(test, schemars(skip))]
    Fallback,
}

/// A path that a route matches, in its canonical spelling.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RoutePath(Arc<str>);

impl RoutePath {
    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for RoutePath {
    fn default() -> Self {
        Self("/".into())
    }
}

impl FromStr for RoutePath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.starts_with('/') {
            return Err(format!("{text:?} is not a path: start it with `/`"));
        }
        if text.contains(['?', '#']) {
            return Err(format!("{text:?} is not a path: leave out the query"));
        }
        if text.ends_with('*') {
            return Err(format!("{text:?} has a `*`: leave it out, since a path is a prefix"));
        }
        let unambiguous = |path: &String| {
            spelling::without_dot_segments(path) == **path
                && spelling::other_readings(path).is_empty()
        };
        spelling::canonical(text).filter(unambiguous).map(|path| Self(path.into())).ok_or_else(|| {
            format!("{text:?} can be read in several ways: use no `.` or `..` segment, `;`, `\\`, `%2F` or lone `%`")
        })
    }
}

deserialize_from_str!(RoutePath, "a path such as \"/api\"");

/// The paths that a route takes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PathMatch {
    pub(crate) kind: PathType,
    /// A prefix has no final slash, so the prefix `/` is empty.
    text: Arc<str>,
    compiled: Compiled,
    precedence: Precedence,
}

/// How a regular expression fares against the other paths that take a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Precedence {
    /// The longer wins, and of two as long the first in the alphabet.
    Usual,
    /// It beats only the prefix `/`, however long its text is.
    Weak,
    /// As `Usual`, but of two such the last in the alphabet wins.
    Nginx,
}

/// It follows from the text, so comparisons leave it out.
#[derive(Clone, Debug, Default)]
struct Compiled(Option<Arc<Expression>>);

#[derive(Debug)]
struct Expression {
    pattern: Pattern,
    /// Compiled only for a guarded route, and then once for all the tables that it is in.
    ignoring_case: OnceLock<Pattern>,
}

impl PartialEq for Compiled {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Compiled {}

impl Ord for Compiled {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl PartialOrd for Compiled {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Compiled {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl PathMatch {
    pub(crate) fn new(kind: PathType, RoutePath(path): RoutePath) -> Self {
        let text = match kind {
            PathType::Exact => path,
            PathType::Fallback => "".into(),
            PathType::Regex => {
                return Self::regex(&regex::escape(&path)).unwrap_or_else(|_| Self::fallback());
            }
            PathType::Prefix => path.trim_end_matches('/').into(),
        };
        Self { kind, text, compiled: Compiled::default(), precedence: Precedence::Usual }
    }

    /// Takes whatever starts with these characters, as a `location` of nginx does: `/api/v` takes
    /// `/api/v1`. It competes as a regular expression, without the cost of compiling one.
    pub(crate) fn by_characters(RoutePath(text): RoutePath) -> Self {
        let (compiled, precedence) = (Compiled::default(), Precedence::Nginx);
        Self { kind: PathType::Regex, text, compiled, precedence }
    }

    fn is_by_characters(&self) -> bool {
        self.kind == PathType::Regex && self.compiled.0.is_none()
    }

    /// Whether nginx would redirect a request for this path, less its final slash, to it.
    pub(crate) fn is_directory(&self) -> bool {
        self.is_by_characters() && self.text.ends_with('/')
    }

    /// The kind as users know it, to whom a path that matches by characters is a prefix.
    pub(crate) fn shown_kind(&self) -> PathType {
        if self.is_by_characters() { PathType::Prefix } else { self.kind }
    }

    /// `(?i)` in front makes it ignore case.
    pub(crate) fn regex(text: &str) -> Result<Self, String> {
        // Alone first, so that a stray `)` cannot undo the anchor, and errors quote what was written.
        text.parse::<Pattern>()?;
        // It is compared with the canonical spelling, in which these are escaped.
        let escaped = utf8_percent_encode(text, ESCAPED).to_string();
        let pattern = format!("^(?:{escaped})").parse()?;
        let compiled =
            Compiled(Some(Arc::new(Expression { pattern, ignoring_case: OnceLock::new() })));
        Ok(Self {
            kind: PathType::Regex,
            text: text.into(),
            compiled,
            precedence: Precedence::Usual,
        })
    }

    pub(crate) fn weak(self) -> Self {
        Self { precedence: Precedence::Weak, ..self }
    }

    pub(crate) fn ordered_as_in_nginx(self) -> Self {
        Self { precedence: Precedence::Nginx, ..self }
    }

    /// `path` is in its canonical spelling.
    pub(crate) fn matches(&self, path: &str) -> bool {
        match self.kind {
            PathType::Exact => *self.text == *path,
            PathType::Regex => self.matches_by_regex(path),
            PathType::Prefix | PathType::Fallback => spelling::is_under(path, &self.text),
        }
    }

    /// False for any kind but a regular expression.
    pub(crate) fn matches_by_regex(&self, path: &str) -> bool {
        match &self.compiled.0 {
            Some(expression) => expression.pattern.is_match(path.as_bytes()),
            None => self.kind == PathType::Regex && path.starts_with(&*self.text),
        }
    }

    /// Whether it is a regular expression that minds case.
    pub(crate) fn minds_case(&self) -> bool {
        self.is_by_characters() || self.regex_ignoring_case().is_some()
    }

    /// Whether such an expression would match if case did not count.
    pub(crate) fn matches_ignoring_case(&self, path: &str) -> bool {
        match self.regex_ignoring_case() {
            Some(twin) => twin.is_match(path.as_bytes()),
            None => spelling::without_case(path).starts_with(&*spelling::without_case(&self.text)),
        }
    }

    /// A regular expression's twin that ignores case. `None` if it does so itself, or is none.
    fn regex_ignoring_case(&self) -> Option<&Pattern> {
        let Expression { pattern, ignoring_case } = self.compiled.0.as_deref()?;
        // A twin that is too large to compile leaves the original, which still fits lower case.
        let compile = || {
            format!("(?i){}", pattern.regex().as_str()).parse().unwrap_or_else(|_| pattern.clone())
        };
        (!self.text.starts_with("(?i)")).then(|| ignoring_case.get_or_init(compile))
    }

    /// What follows the part of `path` that matched, as it is spelled there.
    pub(crate) fn rest<'a>(&self, path: &'a str) -> &'a str {
        match self.kind {
            PathType::Exact => "",
            PathType::Regex => path.strip_prefix(&*self.text).unwrap_or_default(),
            PathType::Prefix | PathType::Fallback => {
                spelling::after_segments(path, self.text.matches('/').count())
            }
        }
    }

    /// Puts what a regular expression captured of `path` in place of `$1` to `$9`. The expression
    /// reads the canonical spelling, and each capture is then cut from `path` as it is spelled.
    pub(crate) fn expand(&self, target: &str, path: &str) -> String {
        let Some(expression) = &self.compiled.0 else { return target.to_owned() };
        let settled =
            if spelling::is_plain(path) { None } else { spelling::canonical_with_offsets(path) };
        let canonical = settled.as_ref().map_or(path, |(canonical, _)| canonical);
        let Some(captures) = expression.pattern.regex().captures(canonical.as_bytes()) else {
            return target.to_owned();
        };
        let offset = |at: usize| settled.as_ref().map_or(at, |(_, offsets)| offsets[at]);
        let mut pieces = target.split('$');
        let mut out = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.bytes().next().filter(u8::is_ascii_digit) {
                Some(digit) => {
                    let captured = captures.get(usize::from(digit - b'0'));
                    let span = captured.map_or(0..0, |it| offset(it.start())..offset(it.end()));
                    out.extend([&*String::from_utf8_lossy(&path.as_bytes()[span]), &piece[1..]]);
                }
                None => out.extend(["$", piece]),
            }
        }
        out
    }

    /// The length that decides between a regular expression and a prefix.
    pub(crate) fn rank(&self) -> usize {
        if self.precedence == Precedence::Weak { 1 } else { self.literal().len() }
    }

    /// The precedence between two prefixes or regular expressions that both take a request.
    pub(crate) fn outranks(&self, other: &Self) -> bool {
        let tie = || match (self.kind, other.kind) {
            (PathType::Regex, PathType::Regex) => match (self.precedence, other.precedence) {
                (Precedence::Nginx, Precedence::Nginx) => self.literal().cmp(other.literal()),
                _ => other.text.cmp(&self.text),
            },
            (own, other) => other.cmp(&own),
        };
        self.rank().cmp(&other.rank()).then_with(tie).is_gt()
    }

    /// As written, but for `(?i)`.
    fn literal(&self) -> &str {
        self.written().strip_prefix("(?i)").unwrap_or(self.written())
    }

    /// What it competes for: an expression that reads like a prefix is that prefix's rival.
    pub(crate) fn claim(&self) -> Self {
        let literal = Some(self.literal()).filter(|_| self.kind == PathType::Regex);
        let prefix =
            literal.and_then(|text| text.parse().ok()).map(|it| Self::new(PathType::Prefix, it));
        let precedence = match self.precedence {
            Precedence::Nginx => Precedence::Usual,
            other => other,
        };
        let itself = || Self { precedence, ..self.clone() };
        prefix.filter(|prefix| prefix.written() == self.literal()).unwrap_or_else(itself)
    }

    /// It takes no request.
    pub(crate) fn nothing() -> Self {
        Self { kind: PathType::Exact, ..Self::fallback() }
    }

    /// It does not take everything.
    pub(crate) fn is_specific(&self) -> bool {
        !self.text.is_empty() && !self.matches_by_regex("/")
    }

    pub(crate) fn fallback() -> Self {
        Self::new(PathType::Fallback, RoutePath::default())
    }

    /// What a request's path must equal, or start with.
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The path as a user would write it.
    pub(crate) fn written(&self) -> &str {
        if self.text.is_empty() { "/" } else { &self.text }
    }
}
