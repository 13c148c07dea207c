//! The part of nginx's configuration language that Splitway follows: directives that set or clear
//! headers, return or redirect.

use std::sync::Arc;

use http::{HeaderName, StatusCode};

pub(crate) use crate::model::pattern::Pattern;

/// The directives of a `server`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Snippet {
    pub(crate) block: Block,
    /// Each of these answers every request that it takes.
    pub(crate) locations: Vec<(Place, Block)>,
}

/// The paths that a `location` takes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Place {
    Exact(Box<str>),
    Prefix {
        text: Box<str>,
        /// `^~`: if it is the longest prefix, no regular expression is tried.
        is_final: bool,
    },
    Matching(Pattern),
}

/// As in nginx, only the steps have an order. The edits hold wherever they stand among those.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Block {
    pub(crate) steps: Vec<Step>,
    /// Made on arrival, so guards see them.
    pub(crate) input_edits: Vec<Edit>,
    /// Made on the request to the backend.
    pub(crate) request_edits: Vec<Edit>,
    pub(crate) answer_edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    If(Test, Block),
    /// The text is the URL of a redirect, or else the body.
    Return(StatusCode, Text),
    Redirect {
        /// Left out: every request, with the captures of the path that it matched.
        pattern: Option<Pattern>,
        status: StatusCode,
        to: Text,
        keeps_query: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Test {
    pub(crate) subject: Variable,
    pub(crate) comparison: Comparison,
    pub(crate) is_negated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Comparison {
    /// Neither empty nor `0`.
    IsSet,
    Equals(Text),
    Matches(Pattern),
}

/// A change of headers. `T` is a [`Text`], or what a request has made of one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Edit<T = Text> {
    /// An empty value removes the header.
    Set(HeaderName, T),
    Add {
        name: HeaderName,
        value: T,
        /// Also on an answer that is neither a success nor a redirect.
        is_always: bool,
    },
    /// Removes the headers whose names start with this, in lower case.
    ClearAll(Arc<str>),
    /// Removes a header that the backend has sent.
    Hide(HeaderName),
    Replace(Part, Search<T>, T),
}

/// Something that a backend says of its own address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    /// The URL in `Location` or `Refresh`.
    Redirect,
    CookieDomain,
    CookiePath,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Search<T> {
    /// A whole domain, or the start of a URL or a path.
    Text(T),
    /// A match has the whole part replaced.
    Pattern(Arc<Pattern>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Text(pub(crate) Vec<Variable>);

impl Text {
    pub(crate) fn literal(text: &str) -> Self {
        Self(vec![Variable::Literal(text.into())])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Variable {
    Literal(Box<str>),
    /// A group of the last regular expression that matched.
    Capture(u8),
    /// That of the connection, whatever a proxy in front has reported.
    Scheme,
    ReportedScheme,
    /// In lower case, and without the port.
    Host,
    /// The host of the Ingress's rule.
    ServerName,
    Port,
    /// The path and the query, as they were sent.
    Target,
    EscapedTarget,
    /// Decoded, and without dot segments or repeated slashes.
    Path,
    Query,
    /// `?` if there is a query.
    QueryMark,
    Method,
    Ip,
    /// The client's `X-Forwarded-For`, and then its address.
    Hops,
    RequestId,
    Header(HeaderName),
    Cookie(Box<str>),
    Parameter(Box<str>),
}
