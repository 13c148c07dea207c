//! A route's guards. Those that need no waiting come first, so that they shield the others.

mod basic;
mod certificate;
mod cors;
mod forward;

use std::net::IpAddr;

use http::header::{AUTHORIZATION, RETRY_AFTER, SET_COOKIE, VARY};
use http::{HeaderMap, HeaderName, HeaderValue};

pub(super) use self::certificate::{Presented, check as check_certificate};
use super::cache;
use super::connection::Connection;
use super::forwarded::Origin;
use super::inbound::Inbound;
use super::own::Own;
use super::record::Record;
use super::route::Located;
use crate::guard::Permit;
use crate::model::{Cidr, Editable, Guards, hop};
use crate::table::GuardState;
use crate::telemetry::Reason;

/// What guards leave with a request until it ends.
#[derive(Default)]
pub(super) struct Clearance {
    _permit: Option<Permit>,
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The route alone says who may read its answers.
    has_cors: bool,
}

impl Clearance {
    /// Adds to the answer, whoever gave it.
    pub(super) fn stamp(&mut self, headers: &mut HeaderMap) {
        if self.has_cors {
            cors::remove_grants(headers);
        }
        // A shared cache would hand the session that the auth service has renewed to everyone.
        if self.headers.iter().any(|(name, _)| name == SET_COOKIE) {
            cache::Said::by(headers).make_private(headers);
        }
        for (name, value) in self.headers.drain(..) {
            match name {
                SET_COOKIE | VARY => drop(headers.append(name, value)),
                _ => drop(headers.insert(name, value)),
            }
        }
    }
}

#[cold]
pub(super) fn admit(
    connection: &Connection,
    guard_state: &GuardState,
    request: &mut Inbound,
    origin: &Origin,
    record: &mut Record,
) -> Result<(), Own> {
    let guards = &*guard_state.guards;
    if !is_listed(guards, origin.client) {
        return Err(Reason::Forbidden.into());
    }
    if let Some(clients) = &guard_state.clients {
        certificate::check(connection, clients, request, origin)?;
    }
    let clearance = record.clearance.get_or_insert_default();
    if let Some(cors) = &guards.cors {
        clearance.has_cors = true;
        cors::apply(cors, request, &mut clearance.headers)?;
    }
    if let Some(limits) = &guards.client_limits {
        let over = || {
            let refusal = Own { status: limits.status, ..Reason::ClientOverLimit.into() };
            refusal.with(RETRY_AFTER, HeaderValue::from_static("1"))
        };
        clearance._permit = Some(
            guard_state.limiter.admit(limits, origin.client, record.started).ok_or_else(over)?,
        );
    }
    Ok(())
}

pub(super) fn is_listed(guards: &Guards, client: IpAddr) -> bool {
    !Cidr::any_contains(&guards.deny.0, client)
        && guards.allow.as_ref().is_none_or(|allowed| Cidr::any_contains(&allowed.0, client))
}

pub(super) fn asks_who(guards: &Guards) -> bool {
    guards.basic_auth.is_some() || guards.forward_auth.is_some()
}

/// Each of the two must agree.
pub(super) async fn authenticate(
    connection: &Connection,
    located: &mut Located,
    record: &mut Record,
) -> Result<(), Own> {
    let Some(guard_state) = located.plan.guard_state.clone() else { return Ok(()) };
    if let Some(auth) = &guard_state.guards.basic_auth {
        basic::check(auth, guard_state.passwords.as_ref(), &located.request.headers).await?;
    }
    let vouched = match &guard_state.guards.forward_auth {
        Some(auth) => {
            Some((auth, forward::ask(connection, &guard_state, auth, located, record).await?))
        }
        None => None,
    };
    // The password was for the proxy.
    if guard_state.guards.basic_auth.is_some() {
        located.request.headers.remove(AUTHORIZATION);
    }
    if let Some((auth, answer)) = vouched {
        for Editable(name) in &auth.response_headers.0 {
            remove_with_lookalikes(&mut located.request.headers, name.as_str());
            // From here on it is the service's word, and no longer the client's.
            located.request.claims.retain(|claim| claim != name);
            located
                .request
                .headers
                .extend(answer.get_all(name).iter().map(|it| (name.clone(), it.clone())));
        }
    }
    Ok(())
}

/// CGI, PHP and WSGI servers read `x_user` as `x-user`.
fn remove_with_lookalikes(headers: &mut HeaderMap, name: &str) {
    let same = |other: &&HeaderName| hop::look_alike(other.as_str(), name);
    for other in headers.keys().filter(same).cloned().collect::<Vec<_>>() {
        headers.remove(other);
    }
}
