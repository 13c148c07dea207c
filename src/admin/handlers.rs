//! What each admin path answers.

use std::sync::atomic::Ordering::Relaxed;

use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, extract};
use http::header::{ACCEPT, VARY};
use http::{HeaderMap, StatusCode, Uri};

use super::stream::walk_table;
use super::{Question, Scope, State, api, metrics, page};

const INDEX: &str = "\
Splitway's admin port. It is read-only.

/                    In a browser, the page: rollouts, experiments, routes and their traffic
/healthz             200 while the process runs
/readyz              200 while it should be sent traffic
/metrics             Prometheus metrics
/api/v1/routes       Routes, wanted and observed shares, endpoints and problems
/api/v1/rollouts     Each rollout's phase, weight, evidence and decisions
/api/v1/experiments  Each experiment's visitors, conversion, lift and winner
/api/v1/explain      The route and variant of a request: ?url=URL&header=Name:+value&ip=ADDRESS
                     and, for a Gateway's routes, &gateway=NAMESPACE/NAME&method=METHOD
";

pub(super) fn router(state: State, scope: Scope) -> Router {
    let mut router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape));
    if scope == Scope::Full {
        router = router
            .route("/", get(index))
            .route(api::ROUTES, get(routes))
            .route(api::ROLLOUTS, get(rollouts))
            .route(api::EXPERIMENTS, get(experiments))
            .route(api::EXPLAIN, get(explain));
    }
    router.fallback(async || (StatusCode::NOT_FOUND, "not found\n")).with_state(state)
}

async fn index(headers: HeaderMap) -> impl IntoResponse {
    let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let is_browser = accepted.any(|types| types.contains("text/html"));
    ([(VARY, "accept")], if is_browser { page::document() } else { INDEX.into_response() })
}

async fn readiness(state: extract::State<State>) -> (StatusCode, &'static str) {
    if state.ready.load(Relaxed) {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}

async fn scrape(state: extract::State<State>) -> Response {
    walk_table(metrics::CONTENT_TYPE, move |deliver| Ok(metrics::scrape(&state, deliver)?)).await
}

async fn routes(state: extract::State<State>) -> Response {
    walk_table("application/json", move |deliver| Ok(super::routes::write(&state, deliver)?)).await
}

async fn rollouts(state: extract::State<State>) -> Response {
    walk_table("application/json", move |deliver| {
        let rollouts = state.live.rollouts.load().values().map(|it| (**it).clone()).collect();
        deliver(serde_json::to_string(&api::Rollouts { rollouts })?);
        Ok(())
    })
    .await
}

async fn experiments(state: extract::State<State>) -> Response {
    walk_table("application/json", move |deliver| {
        let experiments = state.live.experiments.load().values().map(|it| (**it).clone()).collect();
        deliver(serde_json::to_string(&api::Experiments { experiments })?);
        Ok(())
    })
    .await
}

async fn explain(state: extract::State<State>, uri: Uri) -> Response {
    match Question::from_query(uri.query().unwrap_or_default()) {
        Ok(question) => Json(question.answer(&state.live.table.load())).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, Json(api::Refusal { error })).into_response(),
    }
}
