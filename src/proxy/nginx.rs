//! What a request meets while ingress-nginx's class is served: the hosts' snippets, the path of cloud
//! health checks, and on a route of that class, nginx's ways with headers and slashes.

mod edits;
mod error_page;
mod rewrite;
mod script;
mod spool;
mod variables;

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use percent_encoding::percent_decode_str;

pub(super) use self::edits::Edits;
pub(super) use self::error_page::{ErrorPage, describe_error};
pub(super) use self::rewrite::rewrite;
use self::script::Script;
pub(super) use self::spool::{must_spool, spool};
use self::variables::Variables;
use super::connection::Connection;
use super::forwarded::{Claim, FOR, HOST, Origin, PORT, PROTO, REQUEST_ID};
use super::inbound::{Inbound, is_valid_host};
use super::own::Own;
use super::plans::HeldPlan;
use super::record::Record;
use super::{guard, redirect};
use crate::model::snippet::Snippet;
use crate::model::{ClientSource, Host, HostSnippet, Match, NginxPolicy, PathMatch, Trust, hop};
use crate::table::{Plan, Table};

/// Cloud balancers ask for this on the traffic port, by the node's address.
const HEALTH_PATH: &str = "/healthz";

/// The forwarding headers as they were sent. They are about to be dropped, and only the request's
/// route says whether its sender is believed.
#[cold]
pub(super) fn forwarding(headers: &HeaderMap) -> Box<HeaderMap> {
    let is_of_proxies = |name: &HeaderName| {
        Claim::of(name.as_str(), false) == Some(Claim::Own)
            && Claim::of(name.as_str(), true).is_none()
    };
    let sent = headers.iter().filter(|(name, _)| is_of_proxies(name));
    Box::new(sent.map(|(name, value)| (name.clone(), value.clone())).collect())
}

/// Runs before the guards, as nginx's `return` and `rewrite` do. `found` is `None` if no route matches.
#[cold]
pub(super) fn arrive(
    connection: &Connection,
    table: &Table,
    found: Option<(&HeldPlan, &Match)>,
    (request, origin, sent): (&mut Inbound, &mut Origin, &HeaderMap),
    record: &mut Record,
) -> Result<(), Own> {
    let policy = found.and_then(|(plan, _)| plan.policy.nginx.as_deref());
    if found.is_some() && policy.is_none() {
        return Ok(());
    }
    let (server, matched) = (table.server(request.host()), found.map(|(_, it)| &it.path));
    if server.is_none() && is_health_check(request, matched) {
        return Err(Own::empty(StatusCode::OK));
    }
    let server = found.map(|(_, matched)| &matched.host).or(server).unwrap_or(&Host::Any);
    let of_host = host_snippet(table, server, found.map(|(plan, _)| &***plan));
    if policy.is_none() && of_host.is_none() {
        return Ok(());
    }
    if let Some(policy) = policy {
        let trust = policy.trust.as_deref().filter(|_| table.settings.trust.proxies.0.is_empty());
        if let Some(trust) = trust.filter(|trust| trust.includes(connection.peer.ip)) {
            *origin = believe(connection, (policy, trust), request, sent);
        }
        // A balancer that ends TLS says so only by the port in its PROXY header.
        if !connection.peer.tls && connection.peer.local.port() == 443 {
            origin.https = true;
            request.headers.remove(PROTO);
        }
        if connection.peer.is_relayed {
            request.headers.entry(PORT).or_insert(connection.peer.local.port().into());
        }
        if let Some(id) = sent.get(REQUEST_ID).filter(|id| (1..=200).contains(&id.len())) {
            request.headers.insert(REQUEST_ID, id.clone());
        }
        record.https = origin.https;
        record.entry.iter_mut().for_each(|entry| entry.identify(request, origin));
    }
    origin.keep_headers();

    let mut script =
        Script::new(Variables::new(request, sent, origin, &connection.peer, (server, matched)));
    let of_all = policy.and_then(|policy| policy.server.as_ref());
    let outcome = script
        .run_server(&Vec::from_iter(of_host.into_iter().chain(of_all).map(|it| &**it)))
        .and_then(|()| matched.map_or(Ok(()), |it| add_slash(request, script.path(), it)))
        .and_then(|()| policy.map_or(Ok(()), |policy| script.run_location(policy)));
    let mut edits = script.finish();
    edits.make_on_arrival(request);
    edits.error_page = found.and_then(|(plan, _)| ErrorPage::prepare(plan, request, origin));
    record.edits = Some(edits);

    let Err(answer) = outcome else { return Ok(()) };
    found.inspect(|(plan, _)| record.assign(plan, None));
    // What a snippet answers may be meant only for the clients that have a certificate.
    let any = Match::new(Host::Any, PathMatch::fallback());
    let clients = table.clients_of(request.host(), found.map_or(&any, |(_, matched)| matched));
    if let Some(clients) =
        clients.filter(|_| connection.peer.tls || !answer.status.is_redirection())
    {
        guard::check_certificate(connection, clients, request, origin)?;
    }
    Err(answer)
}

/// The snippet that holds for a request on this host. `plan` is `None` if no route takes it.
fn host_snippet<'a>(
    table: &'a Table,
    host: &Host,
    plan: Option<&Plan>,
) -> Option<&'a Arc<Snippet>> {
    let reaches = |it: &&HostSnippet| match plan {
        Some(Plan { policy, namespace, .. }) => {
            policy.nginx.as_ref().is_some_and(|nginx| nginx.class == it.class)
                && (it.namespace.is_none() || it.namespace == *namespace)
        }
        None => it.takes_the_rest,
    };
    table.settings.nginx.as_ref()?.snippets.get(host)?.iter().find(reaches).map(|it| &it.snippet)
}

/// A route for any host keeps the path if it names it.
fn is_health_check(request: &Inbound, matched: Option<&PathMatch>) -> bool {
    request.path().starts_with(HEALTH_PATH) && !matched.is_some_and(PathMatch::is_specific)
}

/// Gives a request back what its proxy said of the client.
fn believe(
    connection: &Connection,
    (policy, trust): (&NginxPolicy, &Trust),
    request: &mut Inbound,
    sent: &HeaderMap,
) -> Origin {
    if policy.believes_all {
        request.headers.extend(sent.clone());
        request.claims.retain(|name| Claim::of(name.as_str(), true).is_some());
    } else if let ClientSource::Header(name) = &trust.client {
        request.headers.extend(sent.get_all(name).iter().map(|it| (name.clone(), it.clone())));
    }
    let origin = connection.peer.origin(Some(trust), &mut request.headers);
    if !policy.forwards_hops
        && let Ok(client) = HeaderValue::try_from(origin.client.to_string())
    {
        request.headers.insert(FOR, client);
    }
    origin
}

/// The host that a believed proxy says the client asked for. It names the request in the redirect to
/// HTTPS and to the backend, and never chooses a route or a guard.
pub(super) fn reported_host(policy: &NginxPolicy, request: &Inbound) -> Option<HeaderValue> {
    let hosts = request.headers.get(HOST).filter(|_| policy.believes_all)?;
    let first = hop::tokens(hosts.as_bytes()).next().filter(|host| is_valid_host(host))?;
    HeaderValue::from_bytes(first).ok()
}

/// Gives a request the host that its backend is to see.
#[cold]
pub(super) fn adopt_reported_host(policy: &NginxPolicy, request: &mut Inbound) {
    if let Some(host) = reported_host(policy, request) {
        request.headers.insert(HOST, host.clone());
        request.host = host;
    }
}

/// Redirects `/app` to `/app/`, if that is the path that took it. `path` is decoded.
fn add_slash(request: &Inbound, path: &[u8], matched: &PathMatch) -> Result<(), Own> {
    if !matched.is_directory() || percent_decode_str(matched.text()).count() <= path.len() {
        return Ok(());
    }
    let target = redirect::with_query(matched.text().to_owned(), request.uri.query());
    let location = HeaderValue::from_bytes(target.as_bytes());
    location.map_or(Ok(()), |it| Err(Own::redirect(StatusCode::MOVED_PERMANENTLY, it)))
}
