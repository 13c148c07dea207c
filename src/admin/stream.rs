//! Answers that take a walk over the table.

use std::error::Error;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_blocking;

type Failure = Box<dyn Error + Send + Sync>;

/// Streams a body whose cost grows with the table. It is made off the control thread, so that
/// reloads and probes never wait for it, and for few readers at a time.
pub(super) async fn walk_table(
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
    ([(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")], body).into_response()
}
