//! Decides what to do with a request. Nothing here waits.

use std::rc::Rc;
use std::sync::Arc;

use http::header::{ALLOW, LOCATION, MAX_FORWARDS};
use http::{HeaderName, HeaderValue, Method, Request, StatusCode};
use http_body::Body;
use hyper::body::Incoming;

use super::access::Entry;
use super::connection::Connection;
use super::forwarded::{Added, Origin, Peer};
use super::inbound::Inbound;
use super::record::Record;
use super::request_body::RequestBody;
use super::{mirror, redirect};
use crate::model::{Limits, Waits};
use crate::split::{Choice, RequestView};
use crate::table::{Found, Plan};
use crate::telemetry::Reason;
use crate::upstream::{Outbound, Upload};

/// A request that has its variant, and is ready to go there.
#[derive(Clone)]
pub(super) struct Routed {
    pub(super) request: Inbound,
    /// The path and query to send, where they are not the client's.
    pub(super) target: Option<Box<str>>,
    pub(super) origin: Origin,
    pub(super) upload: Upload,
    pub(super) plan: Arc<Plan>,
    pub(super) choice: Choice,
    pub(super) waits: Waits,
}

/// A request that goes to no backend.
pub(super) enum Unrouted {
    Refused(Reason),
    /// An empty answer, with this header.
    Answered(StatusCode, Box<(HeaderName, HeaderValue)>),
}

impl From<Reason> for Unrouted {
    fn from(reason: Reason) -> Self {
        Self::Refused(reason)
    }
}

pub(super) fn route(
    connection: &Rc<Connection>,
    request: Request<Incoming>,
    record: &mut Record,
) -> Result<Routed, Unrouted> {
    let Connection { worker, peer, .. } = &**connection;
    let (head, body) = request.into_parts();
    let table = worker.table();
    let settings = &*table.settings;
    if settings.access_log {
        record.entry = Some(Entry::new(&head, peer.ip));
    }
    admit(connection, record, &settings.limits)?;

    let trusted_by = Some(&settings.trust).filter(|trust| trust.includes(peer.ip));
    let mut request = Inbound::new(head, trusted_by.is_some(), peer.local)?;
    if request.headers.len() > settings.limits.header_count.get().into() {
        return Err(Reason::HeadersTooLarge.into());
    }
    let origin = peer.origin(trusted_by, &mut request.headers);
    if let Some(entry) = &mut record.entry {
        entry.identify(&request, &origin);
    }

    let Found { rule, matched, respelled } = table.find(request.host(), request.path())?;
    let plan = rule.plan.load_full();
    let (policy, path) = (&*plan.policy, respelled.as_deref().unwrap_or(request.path()));
    if let Some(redirect) = &policy.redirect
        && let Some(location) =
            redirect::location(redirect, &request, origin.https, path, &matched.path)
    {
        record.assign(&plan, None);
        return Err(Unrouted::Answered(redirect.status, Box::new((LOCATION, location))));
    }
    let view = RequestView {
        headers: &request.headers,
        query: request.uri.query(),
        client: origin.client,
    };
    let drawn = plan.splitter.choose(&view).ok_or(Reason::NoRoute)?;
    let choice = plan.fail_over(&drawn).map_or(drawn, |other| {
        record.witness.follow(&plan, &drawn, worker.id);
        other
    });
    record.assign(&plan, Some(&choice));
    let allowance = policy.max_body_size.unwrap_or(settings.limits.body_size).0;
    if body.size_hint().lower() > allowance {
        return Err(Reason::BodyTooLarge.into());
    }

    let rewritten = policy
        .rewrite
        .as_ref()
        .and_then(|rewrite| Some(rewrite.path.as_ref()?.apply(path, &matched.path)));
    // The target of `GET http://host?query` has no slash of its own.
    let pathless = || {
        request
            .uri
            .scheme()
            .and(request.uri.path_and_query())
            .is_some_and(|target| !target.as_str().starts_with(['/', '*']))
    };
    let target =
        rewritten.or(respelled).or_else(|| pathless().then(|| "/".to_owned())).map(|path| {
            match request.uri.query() {
                Some(query) => format!("{path}?{query}").into(),
                None => path.into(),
            }
        });
    count_this_hop(&mut request)?;
    if let Some(edits) = &policy.request_headers {
        edits.apply(&mut request.headers);
    }
    request.upgrade.take_if(|_| !body.is_end_stream());
    let waits = policy.timeouts.resolve(&settings.timeouts, request.is_grpc);
    let mut routed =
        Routed { request, target, origin, upload: Upload::default(), plan, choice, waits };

    let mirror = routed
        .plan
        .mirror
        .as_ref()
        .filter(|(_, share)| routed.request.upgrade.is_none() && rand::random_bool(*share));
    let mirror = mirror.and_then(|(backend, _)| mirror::start(connection, &routed, backend, &body));
    routed.upload = Upload::new(RequestBody { body, allowance, mirror });
    Ok(routed)
}

fn admit(connection: &Connection, record: &Record, limits: &Limits) -> Result<(), Reason> {
    let number = connection.requests_begun.get();
    if connection.framing.as_ref().is_some_and(|framing| framing.borrow().is_ambiguous(number)) {
        Err(Reason::BadFraming)
    } else if connection.over_limit {
        Err(Reason::TooManyConnections)
    } else if record.others_in_flight >= limits.requests.get() {
        Err(Reason::TooManyRequests)
    } else {
        Ok(())
    }
}

/// RFC 9110, section 7.6.2. `TRACE` is not echoed, since that would show a script its cookies.
fn count_this_hop(request: &mut Inbound) -> Result<(), Unrouted> {
    if !matches!(request.method, Method::OPTIONS | Method::TRACE) {
        return Ok(());
    }
    let Some(left) = request.headers.get_mut(MAX_FORWARDS) else { return Ok(()) };
    match left.to_str().ok().and_then(|left| left.parse::<u64>().ok()) {
        Some(0) => {
            let status = if request.method == Method::OPTIONS {
                StatusCode::OK
            } else {
                StatusCode::METHOD_NOT_ALLOWED
            };
            return Err(Unrouted::Answered(
                status,
                Box::new((ALLOW, HeaderValue::from_static("OPTIONS"))),
            ));
        }
        Some(hops) => *left = (hops - 1).into(),
        None => {}
    }
    Ok(())
}

impl Routed {
    pub(super) fn added<'a>(&'a self, peer: &'a Peer, variant: &'a str) -> Added<'a> {
        let Self { request, origin, plan, .. } = self;
        let edits = plan.policy.request_headers.as_deref();
        let mut added = Added::new(peer, origin, &request.host, variant, &request.headers, edits);
        if let Some(protocols) = &request.upgrade {
            added.push("connection", b"upgrade");
            added.push("upgrade", protocols.as_bytes());
        }
        added
    }

    pub(super) fn outbound<'a>(&'a self, added: &'a Added<'a>) -> Outbound<'a> {
        let Self { request, target, plan, .. } = self;
        let rewritten_host = plan.policy.rewrite.as_ref().and_then(|rewrite| rewrite.host.as_ref());
        Outbound {
            method: &request.method,
            target: target
                .as_deref()
                .or_else(|| Some(request.uri.path_and_query()?.as_str()))
                .unwrap_or("/"),
            host: rewritten_host.map_or(&request.host, |host| &host.0),
            headers: &request.headers,
            added: added.fields(),
            upload: &self.upload,
            expects_continue: request.expects_continue,
            upgrade: request.upgrade.is_some(),
            waits: self.waits,
        }
    }
}
