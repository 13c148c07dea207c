//! What happens to one request: match, choose, forward, answer.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use http::header::{CONNECTION, CONTENT_TYPE, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::access::Entry;
use super::body::{AnswerBody, Content};
use super::cache;
use super::connection::Connection;
use super::inbound::Inbound;
use super::reason::Reason;
use super::record::Record;
use crate::model::Waits;
use crate::split::{Choice, RequestView, VisitorId, Why};
use crate::table::Plan;
use crate::upstream::{Cause, Failure, Outbound, Upload};

/// A request that has its variant, and is ready to go there.
struct Routed {
    request: Inbound,
    upload: Upload,
    plan: Arc<Plan>,
    choice: Choice,
    waits: Waits,
}

pub(super) fn handle(
    connection: &Rc<Connection>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<AnswerBody>, Infallible>> + use<> {
    let mut record = Record::begin(connection);
    let (version, is_head) = (request.version(), request.method() == Method::HEAD);
    let routed = route(connection, request, &mut record);
    let connection = connection.clone();
    async move {
        let (mut response, stall) = match &routed {
            Ok(routed) => (forward(&connection, routed, &mut record).await, routed.waits.stall),
            Err(reason) => {
                (refuse(*reason, None, &mut record), connection.settings.timeouts.stall.0)
            }
        };
        if let Ok(routed) = routed {
            connection.worker.client.recycle(routed.request.headers);
        }
        record.status = response.status().as_u16();
        if is_head && let Content::Own(text) = response.body_mut() {
            *text = "";
        }
        if version != Version::HTTP_2 && connection.worker.drain.is_started() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response.map(|content| AnswerBody { content, record, stall }))
    }
}

fn route(
    connection: &Connection,
    request: Request<Incoming>,
    record: &mut Record,
) -> Result<Routed, Reason> {
    let Connection { worker, peer, .. } = connection;
    let (head, body) = request.into_parts();
    let table = worker.table();
    if table.settings.access_log {
        record.entry = Some(Entry::new(&head, peer.ip));
    }
    let request = Inbound::new(head)?;
    if let Some(entry) = &mut record.entry {
        entry.host = Some(request.host.clone());
    }

    let host = request.host.to_str().map_err(|_| Reason::BadHost)?;
    let Some(found) = table.find(host, request.uri.path()) else {
        worker.traffic().unmatched.increment();
        return Err(Reason::NoRoute);
    };
    let plan = found.rule.plan.load_full();
    let view =
        RequestView { headers: &request.headers, query: request.uri.query(), client: peer.ip };
    let choice = plan.choose(&view).ok_or(Reason::Upstream(Cause::NoEndpoint))?;
    record.assign(plan.clone(), choice.variant);
    if let Some(entry) = &mut record.entry {
        entry.why = Some(choice.why.label());
    }

    let upload =
        Upload::new(body.map_err(|error| Failure::caused_by(Cause::ClientBodyBroken, &error)));
    let waits = plan.policy.timeouts.resolve(&table.settings.timeouts, request.is_grpc);
    Ok(Routed { request, upload, plan, choice, waits })
}

async fn forward(
    connection: &Connection,
    routed: &Routed,
    record: &mut Record,
) -> Response<Content> {
    let Routed { request, upload, plan, choice, waits } = routed;
    let variant = &plan.variants[choice.variant];
    let outbound = Outbound {
        method: &request.method,
        target: request.target(),
        host: &request.host,
        headers: &request.headers,
        added: &connection.peer.headers(request.host.as_bytes(), variant.name()),
        upload,
        expects_continue: request.expects_continue,
        waits: *waits,
    };
    let mut response = match connection.worker.client.send(&variant.backend, &outbound).await {
        Ok(response) => {
            record.reached(Some(response.body().endpoint()));
            response.map(Content::Backend)
        }
        Err(failure) => refuse(Reason::Upstream(failure.cause), Some(&failure), record),
    };
    if let Why::NewVisitor(id) = choice.why {
        issue_cookie(plan, id, connection.peer.tls, response.headers_mut());
    }
    response
}

fn refuse(reason: Reason, failure: Option<&Failure>, record: &mut Record) -> Response<Content> {
    record.failed(reason, failure);
    let (status, _, text) = reason.describe();
    let mut response = Response::new(Content::Own(text));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}

fn issue_cookie(plan: &Plan, id: VisitorId, over_tls: bool, headers: &mut HeaderMap) {
    let Some(name) = plan.splitter.sticky().issued_cookie() else { return };
    let sets_it = |cookie: &HeaderValue| {
        cookie.as_bytes().strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
    };
    // A backend that sets a cookie of this name has named the visitor itself.
    if !headers.get_all(SET_COOKIE).iter().any(sets_it)
        && let Ok(cookie) =
            HeaderValue::try_from(plan.policy.cookie.render(name, id.as_str(), over_tls))
    {
        headers.append(SET_COOKIE, cookie);
        cache::make_private(headers);
    }
}
