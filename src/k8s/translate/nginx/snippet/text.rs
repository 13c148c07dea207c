//! The variables and the regular expressions in a directive's words.

use crate::k8s::objects::ServiceBackend;
use crate::model::Key;
use crate::model::snippet::{Pattern, Text, Variable};

/// The Ingress that a snippet is on, for the variables that name it. The ConfigMap's have none.
#[derive(Default)]
pub(crate) struct Owner<'a> {
    ingress: Option<&'a Key>,
    /// Present if all its paths lead to the same port of one Service.
    backend: Option<&'a ServiceBackend>,
}

impl<'a> Owner<'a> {
    pub(crate) fn of(ingress: &'a Key, backends: &[&'a ServiceBackend]) -> Self {
        let backend = backends.first().filter(|first| backends.iter().all(|it| it == *first));
        Self { ingress: Some(ingress), backend: backend.copied() }
    }

    pub(crate) fn text(&self, text: &str) -> Result<Text, String> {
        let mut pieces = text.split('$');
        let mut all = vec![Variable::Literal(pieces.next().unwrap_or_default().into())];
        for piece in pieces {
            let braced = piece.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let end = match piece.starts_with(|it: char| it.is_ascii_digit()) {
                true => Some(1),
                false => piece.find(|it: char| !it.is_ascii_alphanumeric() && it != '_'),
            };
            let (name, rest) = braced.unwrap_or_else(|| piece.split_at(end.unwrap_or(piece.len())));
            all.extend([self.variable(name)?, Variable::Literal(rest.into())]);
        }
        all.retain(|piece| !matches!(piece, Variable::Literal(text) if text.is_empty()));
        Ok(Text(all))
    }

    fn variable(&self, name: &str) -> Result<Variable, String> {
        let unknown = || format!("the variable `${}` is not supported", name.escape_debug());
        let constant = |text: Option<String>| text.map(|it| Variable::Literal(it.into()));
        let header = |name: &str| name.replace('_', "-").parse().ok().map(Variable::Header);
        let lower = name.to_ascii_lowercase();
        let known = match &*lower {
            "scheme" => Some(Variable::Scheme),
            "pass_access_scheme" => Some(Variable::ReportedScheme),
            "host" => Some(Variable::Host),
            "server_name" => Some(Variable::ServerName),
            "best_http_host" => header("host"),
            "server_port" => Some(Variable::Port),
            "request_uri" => Some(Variable::Target),
            "escaped_request_uri" => Some(Variable::EscapedTarget),
            "uri" | "document_uri" => Some(Variable::Path),
            "args" | "query_string" => Some(Variable::Query),
            "is_args" => Some(Variable::QueryMark),
            "request_method" => Some(Variable::Method),
            "remote_addr" => Some(Variable::Ip),
            "proxy_add_x_forwarded_for" => Some(Variable::Hops),
            "req_id" | "request_id" => Some(Variable::RequestId),
            "namespace" => constant(self.ingress.map(|it| it.namespace.to_string())),
            "ingress_name" => constant(self.ingress.map(|it| it.name.to_string())),
            "service_name" => constant(self.backend.map(|it| it.service.to_string())),
            "service_port" => constant(self.backend.map(|it| it.port.to_string())),
            other => match other.split_once('_') {
                Some(("http", name)) => header(name),
                Some(("cookie", name)) => Some(Variable::Cookie(name.into())),
                Some(("arg", name)) => Some(Variable::Parameter(name.into())),
                _ => other.parse().ok().filter(|it| (1..=9).contains(it)).map(Variable::Capture),
            },
        };
        known.ok_or_else(unknown)
    }
}

pub(crate) fn pattern(text: &str, ignores_case: bool) -> Result<Pattern, String> {
    format!("{}{text}", if ignores_case { "(?i)" } else { "" }).parse()
}
