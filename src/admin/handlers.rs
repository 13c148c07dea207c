//! What each admin path answers.

use std::error::Error;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, extract};
use futures_util::stream;
use http::header::CONTENT_TYPE;
use http::{StatusCode, Uri};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_blocking;

use super::{Question, Scope, State, api, describe, metrics};

const INDEX: &str = "\
Splitway's admin port. It is read-only.

/healthz          200 while the process runs
/readyz           200 while it should be sent traffic
/metrics          Prometheus metrics
/api/v1/routes    Routes, wanted and observed shares, endpoints and problems
/api/v1/rollouts  Each rollout's phase, weight, evidence and decisions
/api/v1/explain   The route and variant of a request: ?url=URL&header=Name:+value&ip=ADDRESS
                  and, for a Gateway's routes, &gateway=NAMESPACE/NAME&method=METHOD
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
            .route(api::ROLLOUTS, get(rollouts))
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
    walk_table(metrics::CONTENT_TYPE, move |deliver| Ok(metrics::scrape(&state, deliver)?)).await
}

async fn routes(state: extract::State<State>) -> Response {
    walk_table("application/json", move |deliver| {
        deliver(serde_json::to_string(&describe(&state.live))?);
        Ok(())
    })
    .await
}

async fn rollouts(state: extract::State<State>) -> Response {
    walk_table("application/json", move |deliver| {
        let rollouts = state.live.rollouts.load().values().map(|it| (**it).clone()).collect();
        deliver(serde_json::to_string(&api::Rollouts { rollouts })?);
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

/// Streams a body whose cost grows with the table. It is made off the control thread, so that
/// reloads and probes never wait for it, and for few readers at a time.
async fn walk_table(
    content_type: &'static str,
    render: impl FnOnce(&mut dyn FnMut(String) -> bool) -> Result<(), Failure> + Send + 'static,
) -> Response {
    static TURNS: Semaphore = Semaphore::const_new(4);
    let turn = TURNS.acquire().await;
    let (chunks, mut queue) = mpsc::channel(1);
    spawn_blocking(move || {
        let _turn = turn;
        // The body breaks off, so that no reader takes a part for the whole.
        if let Err(error) = render(&mut |chunk| chunks.blocking_send(Ok(chunk)).is_ok()) {
            tracing::debug!(%error, "cannot finish an admin answer");
            let _ = chunks.blocking_send(Err(error));
        }
    });
    let body = Body::from_stream(stream::poll_fn(move |cx| queue.poll_recv(cx)));
    ([(CONTENT_TYPE, content_type)], body).into_response()
}
