//! What each admin path answers.

use std::error::Error;
use std::sync::atomic::Ordering::Relaxed;

use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, extract};
use http::header::CONTENT_TYPE;
use http::{StatusCode, Uri};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::{Question, Scope, State, api, describe, metrics};

const INDEX: &str = "\
Splitway's admin port. It is read-only.

/healthz         200 while the process runs
/readyz          200 while it should be sent traffic
/metrics         Prometheus metrics
/api/v1/routes   Routes, wanted and observed shares, endpoints and problems
/api/v1/explain  The route and variant of a request: ?url=URL&header=Name:+value&ip=ADDRESS
";

type Failure = Box<dyn Error + Send + Sync>;

pub(super) fn router(state: State, scope: Scope) -> Router {
    let mut router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape));
    if scope == Scope::Full {
        router = router
            .route("/", get(async || INDEX))
            .route(api::ROUTES, get(routes))
            .route(api::EXPLAIN, get(explain));
    }
    router.fallback(async || (StatusCode::NOT_FOUND, "not found\n")).with_state(state)
}

async fn readiness(state: extract::State<State>) -> (StatusCode, &'static str) {
    if state.ready.load(Relaxed) {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}

async fn scrape(state: extract::State<State>) -> Response {
    walk_table(metrics::CONTENT_TYPE, move || Ok(metrics::scrape(&state)?.into_bytes())).await
}

async fn routes(state: extract::State<State>) -> Response {
    walk_table("application/json", move || Ok(serde_json::to_vec(&describe(&state.live))?)).await
}

async fn explain(state: extract::State<State>, uri: Uri) -> Response {
    match Question::from_query(uri.query().unwrap_or_default()) {
        Ok(question) => Json(question.answer(&state.live.table.load())).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, Json(api::Refusal { error })).into_response(),
    }
}

/// Makes a body whose cost grows with the table: off the control thread, so that reloads and
/// probes never wait for it, and one at a time, so that readers take one core at most.
async fn walk_table(
    content_type: &'static str,
    render: impl FnOnce() -> Result<Vec<u8>, Failure> + Send + 'static,
) -> Response {
    static TURN: Semaphore = Semaphore::const_new(1);
    let turn = TURN.acquire().await;
    // The work holds the turn, since it goes on even if this future is dropped.
    let work = spawn_blocking(move || {
        let _turn = turn;
        render()
    });
    match work.await.unwrap_or_else(|error| Err(error.into())) {
        Ok(body) => ([(CONTENT_TYPE, content_type)], body).into_response(),
        Err(error) => {
            tracing::error!(%error, "cannot answer an admin request");
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
    }
}
