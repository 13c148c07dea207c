//! What only the Ingresses of ingress-nginx's class do, so that they behave as they did there.

pub(crate) mod snippet;

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderValue, StatusCode};

use self::snippet::{Block, Snippet, Text};
use super::{Cidr, Host, Name, Template, Trust};

/// How a rule of that class treats its requests.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NginxPolicy {
    /// The class's name. Each class was a controller of its own, with its own snippets.
    pub(crate) class: Arc<str>,
    /// The `server-snippet` of ingress-nginx's ConfigMap.
    pub(crate) server: Option<Arc<Snippet>>,
    /// The directives of the rule's `location`, in parts that rules can share.
    pub(crate) location: Vec<Arc<Block>>,
    /// The headers to set on the question to an auth service.
    pub(crate) auth_headers: Vec<(http::HeaderName, Text)>,
    /// The proxies that are believed on this rule, beside those of the file's `[trust]`.
    pub(crate) trust: Option<Arc<Trust>>,
    /// Such a proxy is believed on the scheme, the host and the port too, and not on the address alone.
    pub(crate) believes_all: bool,
    /// `X-Forwarded-For` lists the hops that such a proxy reported, and not the client alone.
    pub(crate) forwards_hops: bool,
    /// Request headers with `_` or `.` in their names reach the backend.
    pub(crate) keeps_odd_names: bool,
    /// A body of unknown length is read to its end first, so that the backend gets its length.
    pub(crate) spools: bool,
    /// HSTS is sent only where TLS ends here, and not behind a balancer that ends it.
    pub(crate) hsts_needs_tls: bool,
    /// The rewrite works on the decoded path.
    pub(crate) rewrites_decoded: bool,
    /// The fallback serves only while a Service has no endpoints, and not while they fail.
    pub(crate) falls_back_when_empty: bool,
    /// The status of the redirect to HTTPS.
    pub(crate) redirect_status: StatusCode,
    /// Answers with these statuses are replaced by a page of the rule's error backend.
    pub(crate) error_statuses: Vec<StatusCode>,
    /// If this is the rule for `/`, its backend gets its host's TLS connections as they are.
    pub(crate) passes_through: bool,
    pub(crate) mirror: Option<Box<MirrorTarget>>,
}

/// How the copies to one of the rule's mirrors differ from the request.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MirrorTarget {
    pub(crate) backend: Name,
    pub(crate) host: HeaderValue,
    /// The path and the query.
    pub(crate) target: Template,
    pub(crate) has_body: bool,
}

impl Default for NginxPolicy {
    fn default() -> Self {
        Self {
            class: Arc::default(),
            server: None,
            location: Vec::new(),
            auth_headers: Vec::new(),
            trust: None,
            believes_all: false,
            forwards_hops: false,
            keeps_odd_names: false,
            spools: true,
            hsts_needs_tls: false,
            rewrites_decoded: false,
            falls_back_when_empty: false,
            redirect_status: StatusCode::PERMANENT_REDIRECT,
            error_statuses: Vec::new(),
            passes_through: false,
            mirror: None,
        }
    }
}

impl NginxPolicy {
    /// The variant for the operator's `--error-backend`. No Service has a dot in its name.
    pub(crate) const ERROR_VARIANT: &str = "error.backend";

    /// The part that holds for the redirect of a host's twin, which is a `server` of its own there.
    pub(crate) fn for_twin(&self) -> Self {
        let Self { believes_all, hsts_needs_tls, redirect_status, .. } = *self;
        let (class, trust) = (self.class.clone(), self.trust.clone());
        Self { class, trust, believes_all, hsts_needs_tls, redirect_status, ..Self::default() }
    }
}

/// What holds for the listeners and for whole hosts, while that class is served.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NginxServer {
    /// The balancers whose connections start with a PROXY header.
    pub(crate) balancers: Vec<Cidr>,
    /// Some host may have its TLS connections passed through, so each one's server name is read first.
    pub(crate) has_passthrough: bool,
    /// Each host's `server-snippet`s, the oldest Ingress's first. A request meets one at most.
    pub(crate) snippets: BTreeMap<Host, Vec<HostSnippet>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HostSnippet {
    pub(crate) snippet: Arc<Snippet>,
    /// It holds for the routes of this class alone.
    pub(crate) class: Arc<str>,
    /// And of this namespace alone, unless the operator has allowed snippets outright.
    pub(crate) namespace: Option<Arc<str>>,
    /// It also gets the host's requests that no route takes.
    pub(crate) takes_the_rest: bool,
}
