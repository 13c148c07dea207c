//! What happens to one request: route, forward, answer.

use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;

use http::header::{ALLOW, CONNECTION, CONTENT_TYPE, RETRY_AFTER, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;

use super::body::{AnswerBody, Content};
use super::cache;
use super::connection::Connection;
use super::record::Record;
use super::route::{Routed, Unrouted, route};
use super::tunnel::Tunnel;
use crate::split::{RandomId, Why};
use crate::telemetry::Reason;
use crate::upstream::{Download, Failure};

pub(super) fn handle(
    connection: &Rc<Connection>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<AnswerBody>, Infallible>> + use<> {
    let mut record = Record::begin(connection);
    let is_head = request.method() == Method::HEAD;
    let mut routed = route(connection, request, &mut record);
    let connection = connection.clone();
    async move {
        let mut stall = connection.settings.timeouts.stall.0;
        let mut response = match &mut routed {
            Ok(routed) => {
                stall = routed.waits.stall;
                let outcome = forward(&connection, routed, &mut record).await;
                answer(&connection, routed, outcome, &mut record)
            }
            Err(unrouted) => answer_alone(unrouted, &mut record),
        };
        if let Some(edits) = record.plan().and_then(|plan| plan.policy.response_headers.as_ref()) {
            edits.apply(response.headers_mut());
        }
        if let Ok(routed) = &mut routed {
            // After the route's edits, which must not make such an answer public again.
            keep_users_apart(routed, response.headers_mut());
            connection.worker.client.recycle(std::mem::take(&mut routed.request.headers));
        }
        if is_head && let Content::Own(text) = response.body_mut() {
            *text = "";
        }
        if connection.closes_after(response.status()) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        record.status = response.status().as_u16();
        connection.stall.set(stall);
        Ok(response.map(|content| AnswerBody { content, record, stall }))
    }
}

async fn forward(
    connection: &Connection,
    routed: &mut Routed,
    record: &mut Record,
) -> Result<Response<Download>, Failure> {
    let mut others = routed.plan.variants.len() - 1;
    loop {
        let variant = &routed.plan.variants[routed.choice.variant];
        let added = routed.added(&connection.peer, variant.name());
        let worker = &*connection.worker;
        let outcome = {
            let request = routed.outbound(&added);
            let sent = pin!(worker.client.send(&variant.backend, &request));
            if record.witness.is_watching() {
                let clock = (worker.id, &worker.alarms);
                record.witness.time(&routed.plan, clock, record.started, sent).await
            } else {
                sent.await
            }
        };
        let mut failure = match outcome {
            Ok(response) => return Ok(response),
            Err(failure) => failure,
        };
        // The request that finds a variant's last endpoint gone is not lost to the discovery.
        let can_move = failure.never_left() && routed.upload.can_restart() && others > 0;
        let Some(choice) = routed.plan.fail_over(&routed.choice).filter(|_| can_move) else {
            if failure.never_left()
                && routed.plan.policy.no_failover
                && !variant.backend.has_usable_endpoint()
            {
                failure.reason = Reason::NoEndpoint;
            }
            routed.upload.abandon();
            return Err(failure);
        };
        record.assign(&routed.plan, Some(&choice));
        (routed.choice, others) = (choice, others - 1);
    }
}

fn answer(
    connection: &Connection,
    routed: &Routed,
    outcome: Result<Response<Download>, Failure>,
    record: &mut Record,
) -> Response<Content> {
    let response = match outcome {
        Ok(response) => response,
        Err(failure) => return refuse(failure.reason, Some(&failure), record),
    };
    record.reached(Some(response.body().endpoint()));
    if record.witness.is_watching() {
        let (head, stumbled) = ((response.status(), response.headers()), response.body().stumbled);
        record.witness.answered(&routed.plan, connection.worker.id, head, stumbled);
    }
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return response.map(Content::Backend);
    }
    let (mut head, download) = response.into_parts();
    let Some(tunnel) = Tunnel::new(download, routed.waits.stream_idle) else {
        return refuse(Reason::InvalidResponse, None, record);
    };
    connection.tunnel.set(Some(tunnel));
    head.headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    Response::from_parts(head, Content::Own(""))
}

#[cold]
fn answer_alone(unrouted: &Unrouted, record: &mut Record) -> Response<Content> {
    match unrouted {
        Unrouted::Refused(reason) => refuse(*reason, None, record),
        Unrouted::Answered(status, header) => {
            let mut response = Response::new(Content::Own(""));
            *response.status_mut() = *status;
            response.headers_mut().extend([(**header).clone()]);
            response
        }
    }
}

#[cold]
fn refuse(reason: Reason, failure: Option<&Failure>, record: &mut Record) -> Response<Content> {
    record.failed(reason, failure);
    let mut response = Response::new(Content::Own(reason.text()));
    *response.status_mut() = reason.status();
    let mut set =
        |name, value| drop(response.headers_mut().insert(name, HeaderValue::from_static(value)));
    set(CONTENT_TYPE, "text/plain; charset=utf-8");
    match reason {
        Reason::MethodNotAllowed => set(ALLOW, "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS"),
        // A proxy in front may disagree about where the next request begins.
        Reason::BadFraming => set(CONNECTION, "close"),
        Reason::TooManyConnections | Reason::TooManyRequests => set(RETRY_AFTER, "1"),
        _ => {}
    }
    response
}

/// Issues the visitor's cookie, and keeps shared caches from showing one user's answer to another.
fn keep_users_apart(routed: &Routed, headers: &mut HeaderMap) {
    let Routed { plan, choice, .. } = routed;
    let issued = matches!(choice.why, Why::NewVisitor(id) if issue_cookie(routed, id, headers));
    let differs_by_user = || plan.splitter.is_split() || matches!(choice.why, Why::Override(_));
    if issued
        || plan.policy.private_while_split && differs_by_user() && !cache::is_immutable(headers)
    {
        cache::make_private(headers);
    }
}

fn issue_cookie(
    Routed { plan, origin, .. }: &Routed,
    id: RandomId,
    headers: &mut HeaderMap,
) -> bool {
    let Some(name) = plan.splitter.sticky().issued_cookie() else { return false };
    let sets_it = |cookie: &HeaderValue| {
        cookie.as_bytes().strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
    };
    // A backend that sets a cookie of this name has named the visitor itself.
    if headers.get_all(SET_COOKIE).iter().any(sets_it) {
        return false;
    }
    let cookie = HeaderValue::try_from(plan.policy.cookie.render(name, id.as_str(), origin.https));
    cookie.map(|cookie| headers.append(SET_COOKIE, cookie)).is_ok()
}
