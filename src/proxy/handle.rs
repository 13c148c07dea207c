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
use super::connection::Connection;
use super::reason::Reason;
use super::record::Record;
use super::{cache, forwarded, hop, target};
use crate::split::{Choice, RequestView, VisitorId, Why};
use crate::table::Plan;
use crate::upstream::{Cause, Failure, Outbound, Upload};

/// A request that has its variant, and is ready to go there.
struct Routed {
    plan: Arc<Plan>,
    choice: Choice,
    outbound: Outbound,
    over_tls: bool,
}

pub(super) fn handle(
    connection: &Rc<Connection>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<AnswerBody>, Infallible>> + use<> {
    let mut record = Record::begin(connection);
    let (version, is_head) = (request.version(), request.method() == Method::HEAD);
    let routed = route(request, &mut record);
    async move {
        let connection = record.connection.clone();
        let (mut response, stall) = match &routed {
            Ok(routed) => (forward(routed, &mut record).await, routed.outbound.waits.stall),
            Err(reason) => {
                (refuse(*reason, None, &mut record), connection.settings.timeouts.stall.0)
            }
        };
        record.status = response.status().as_u16();
        *response.version_mut() = Version::HTTP_11;
        if is_head && let Content::Own(text) = response.body_mut() {
            *text = "";
        }
        if version != Version::HTTP_2 && connection.worker.drain.is_started() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response.map(|content| AnswerBody { content, record, stall }))
    }
}

fn route(request: Request<Incoming>, record: &mut Record) -> Result<Routed, Reason> {
    let connection = record.connection.clone();
    let Connection { worker, peer, .. } = &*connection;
    let (mut head, body) = request.into_parts();
    let table = worker.table();
    if table.settings.access_log {
        record.entry = Some(Entry::new(&head, peer.ip));
    }

    hop::strip_request(&mut head.headers, forwarded::is_ours);
    if head.version == Version::HTTP_2 {
        hop::join_cookies(&mut head.headers);
    }
    let host = target::settle(&mut head)?;
    if let Some(entry) = &mut record.entry {
        entry.host = Some(host.clone());
    }
    let Some(found) = table.find(host.to_str().map_err(|_| Reason::BadHost)?, head.uri.path())
    else {
        worker.traffic().unmatched.increment();
        return Err(Reason::NoRoute);
    };
    let plan = found.rule.plan.load_full();
    peer.introduce(&mut head.headers, host);

    let view = RequestView { headers: &head.headers, query: head.uri.query(), client: peer.ip };
    let choice = plan.choose(&view).ok_or(Reason::Upstream(Cause::NoEndpoint))?;
    head.headers.insert(forwarded::VARIANT, plan.variants[choice.variant].header.clone());
    record.assign(plan.clone(), choice.variant);
    if let Some(entry) = &mut record.entry {
        entry.why = Some(choice.why.label());
    }

    let is_grpc = head
        .headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
    let outbound = Outbound {
        method: head.method,
        uri: head.uri,
        headers: head.headers,
        upload: Upload::new(
            body.map_err(|error| Failure::caused_by(Cause::ClientBodyBroken, &error)),
        ),
        waits: plan.policy.timeouts.resolve(&table.settings.timeouts, is_grpc),
    };
    Ok(Routed { plan, choice, outbound, over_tls: peer.tls })
}

async fn forward(routed: &Routed, record: &mut Record) -> Response<Content> {
    let Routed { plan, choice, outbound, over_tls } = routed;
    let backend = &plan.variants[choice.variant].backend;
    let mut response = match record.connection.worker.client.send(backend, outbound).await {
        Ok(mut response) => {
            record.reached(Some(response.body().endpoint()));
            hop::strip(response.headers_mut(), |_| false);
            response.map(Content::Backend)
        }
        Err(failure) => refuse(Reason::Upstream(failure.cause), Some(&failure), record),
    };
    if let Why::NewVisitor(id) = choice.why {
        issue_cookie(plan, id, *over_tls, response.headers_mut());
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
