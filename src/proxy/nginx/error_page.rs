//! `custom-http-errors`: another backend's page in place of an error.

use std::mem::replace;

use http::header::{ACCEPT, HOST};
use http::{HeaderValue, Method, Response, StatusCode};

use crate::model::{NginxPolicy, ObjectRef};
use crate::proxy::body::Content;
use crate::proxy::inbound::Inbound;
use crate::proxy::record::Record;
use crate::proxy::redirect::with_query;
use crate::proxy::route::Routed;
use crate::table::{Plan, Variant};
use crate::upstream::{Outbound, Upload};

#[inline]
pub(in crate::proxy) fn wants_error_page(routed: &Routed, status: StatusCode) -> bool {
    let Routed { plan, choice, .. } = routed;
    plan.policy.nginx.as_ref().is_some_and(|nginx| nginx.error_statuses.contains(&status))
        && plan.splitter.fallback() != Some(choice.variant)
}

/// The Ingress's `default-backend`, or else the operator's.
fn error_variant(plan: &Plan) -> Option<&Variant> {
    let of_operator = || plan.variants.iter().find(|it| &*it.key == NginxPolicy::ERROR_VARIANT);
    plan.splitter.fallback().map(|index| &plan.variants[index]).or_else(of_operator)
}

/// The client keeps the error as it is if no page can be had. The judge has seen the error either way.
pub(in crate::proxy) async fn show_error_page(
    routed: &mut Routed,
    response: &mut Response<Content>,
    record: &mut Record,
) {
    let plan = routed.plan.clone();
    let Some(variant) = error_variant(&plan) else { return };
    // Conditions and ranges were meant for the application's resource, and not for the page.
    let kept = [HOST, ACCEPT, http::header::ACCEPT_LANGUAGE, http::header::USER_AGENT];
    let kept = kept
        .into_iter()
        .filter_map(|name| Some((name.clone(), routed.request.headers.get(name)?.clone())));
    let mut request = Inbound { headers: kept.collect(), upgrade: None, ..routed.request.clone() };
    describe_error(&mut request, &plan, response.status());
    let question = Routed { request, upload: Upload::default(), ..routed.clone() };
    let added = question.added(&record.connection.peer, variant.name());
    let outbound = Outbound {
        method: if question.request.method == Method::HEAD { &Method::HEAD } else { &Method::GET },
        target: &with_query("/".to_owned(), question.request.uri.query()),
        raw_target: None,
        host: &question.request.host,
        expects_continue: false,
        preference: None,
        retries: None,
        ..question.outbound(&added, &variant.backend)
    };
    let page = record.connection.worker.client.send(&variant.backend, &outbound).await;
    let Ok(page) = page else { return };
    record.stream = None;
    if let Content::Backend(error) = replace(response, page.map(Content::Backend)).into_body() {
        error.discard();
    }
}

/// Tells a default backend which error it is to show, and for whom.
#[cold]
pub(in crate::proxy) fn describe_error(request: &mut Inbound, plan: &Plan, status: StatusCode) {
    let ingress = plan.route.parse::<ObjectRef>().map(|it| it.key).unwrap_or_default();
    let format = request.headers.get(ACCEPT).map(|it| it.as_bytes().to_vec()).unwrap_or_default();
    let target = request.uri.path_and_query().map_or("/", |target| target.as_str());
    for (name, value) in [
        ("x-code", status.as_str().as_bytes()),
        ("x-format", &format),
        ("x-original-uri", target.as_bytes()),
        ("x-namespace", ingress.namespace.as_bytes()),
        ("x-ingress-name", ingress.name.as_bytes()),
        ("x-service-name", plan.main.as_deref().unwrap_or_default().as_bytes()),
    ] {
        match HeaderValue::from_bytes(value).ok().filter(|value| !value.is_empty()) {
            Some(value) => request.headers.insert(name, value),
            None => request.headers.remove(name),
        };
    }
}
