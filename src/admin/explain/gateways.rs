//! Finds a request's rule on the process's own listeners, or else at a Gateway.

use super::Question;
use crate::model::GatewayPort;
use crate::split::RequestView;
use crate::table::{Found, Handshake, Table, Visit};
use crate::telemetry::Reason;

impl Question {
    /// Also names the other Gateways that have a route for it. The error is a sentence.
    pub(super) fn find<'t>(
        &self,
        table: &'t Table,
        request: &RequestView,
    ) -> Result<(Found<'t>, Vec<&'t str>), String> {
        let (host, path) = (self.host(), self.url.path());
        let gateway_ports = self.gateway_ports(table);
        let ordinary = match &self.gateway {
            None => table.find(host, path),
            Some(name) if gateway_ports.is_empty() => return Err(self.no_gateway_port(name, table)),
            Some(_) => Err(Reason::NoRoute),
        };
        let mut answers = gateway_ports.into_iter().filter_map(|gateway_port| {
            if let Handshake::PassThrough(found) = table.handshake(gateway_port.id, host) {
                return Some((&*gateway_port.name, Ok(found)));
            }
            let request = RequestView { ..*request };
            let visit = Visit { gateway_port: gateway_port.id, method: &self.method, request };
            match table.find_for(&visit, host, path) {
                Err(Reason::NoRoute) => None,
                answer => Some((&*gateway_port.name, answer)),
            }
        });
        let (gateway, answer) = match ordinary {
            Err(Reason::NoRoute) => answers.next().unwrap_or(("", ordinary)),
            _ => ("", ordinary),
        };
        let mut others: Vec<_> =
            answers.map(|(name, _)| name).filter(|it| *it != gateway).collect();
        others.dedup();
        answer.map(|found| (found, others)).map_err(|refusal| match refusal {
            Reason::NoRoute => format!("no route matches the host {host:?} and the path {path:?}"),
            _ => format!("the path {path:?} is malformed or ambiguous, and gets 400"),
        })
    }

    /// Those of the URL's port. If it names none, and a Gateway lacks the usual one, all of that Gateway's.
    fn gateway_ports<'t>(&self, table: &'t Table) -> Vec<&'t GatewayPort> {
        let all = table.gateway_ports().map(|gateway_port| &gateway_port.declared);
        let all: Vec<_> =
            all.filter(|it| self.gateway.as_ref().is_none_or(|name| it.name == *name)).collect();
        let is_https = self.url.scheme_str() == Some("https");
        let port = self.url.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        let has_port = |it: &GatewayPort| it.public_port == port || it.address.port() == port;
        let stands_in = |it: &GatewayPort| {
            self.url.port().is_none() && !all.iter().any(|own| own.name == it.name && has_port(own))
        };
        let mut fitting: Vec<_> =
            all.iter().copied().filter(|it| has_port(it) || stands_in(it)).collect();
        fitting.sort_by_key(|it| (!has_port(it), &it.name, it.is_tls != is_https, it.public_port));
        fitting
    }

    fn no_gateway_port(&self, gateway: &str, table: &Table) -> String {
        match self
            .url
            .port()
            .filter(|_| table.gateway_ports().any(|it| it.declared.name == gateway))
        {
            Some(port) => format!("the Gateway {gateway} has no listener on port {port}"),
            None => format!("no Gateway {gateway:?} is served: name one as NAMESPACE/NAME"),
        }
    }
}
