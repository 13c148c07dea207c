//! Serves a client's HTTP/2 connection.

mod batch;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Poll, Waker, ready};
use std::time::Duration;

use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::time::Instant;

use self::batch::Batched;
use super::connection::{BodyState, Connection};
use super::handle::handle;
use super::socket::Socket;
use crate::alarm::Alarm;

/// How long a client without streams may take to acknowledge a GOAWAY.
const GOODBYE: Duration = Duration::from_secs(3);
const STREAM_WINDOW: u32 = 1 << 20;
/// Larger than a stream's, so that one stalled upload does not starve the others.
const CONNECTION_WINDOW: u32 = 4 << 20;

pub(super) async fn serve(socket: Socket) {
    let connection = socket.connection.clone();
    let socket = Batched::new(socket);
    let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    // The future is large, and would be moved several times on its way into a task.
    let service = service_fn(|request| Box::pin(handle(&connection, request)));
    let limits = &connection.settings.limits;
    let mut http = Builder::new(Streams { connection: connection.clone(), task })
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_concurrent_streams(limits.streams.get())
        .max_header_list_size(limits.header_size.0 as u32)
        .serve_connection(TokioIo::new(socket.clone()), service);

    let timeouts = &connection.settings.timeouts;
    let (mut alarm, mut leaving_since) = (Alarm::default(), None);
    poll_fn(|cx| {
        loop {
            let has_ended = Pin::new(&mut http).poll(cx).is_ready();
            if matches!(socket.poll_send(cx), Poll::Ready(Err(_))) || has_ended {
                return Poll::Ready(());
            }
            if let Some(since) = connection.write_blocked_since.get() {
                return alarm.poll_until(since + timeouts.stall.0, cx);
            }
            let busy = connection.requests_in_flight.get() > 0;
            let ended = connection.last_request_ended.get();
            match leaving_since {
                None if connection.worker.drain.is_started()
                    || connection.is_orphaned()
                    || connection.over_limit && ended.is_some() => {}
                _ if busy => return Poll::Pending,
                None => {
                    let first_request_due = connection.accepted + connection.head_timeout();
                    let deadline =
                        ended.map_or(first_request_due, |ended| ended + timeouts.client_idle.0);
                    ready!(alarm.poll_until(deadline, cx));
                }
                Some(since) => {
                    // The end of the last answer may still be waiting for the client's window.
                    let flushed = ended
                        .filter(|_| !connection.over_limit)
                        .map_or(since, |ended| ended + timeouts.stall.0);
                    return alarm.poll_until(flushed.max(since + GOODBYE), cx);
                }
            }
            Pin::new(&mut http).graceful_shutdown();
            leaving_since = Some(Instant::now());
        }
    })
    .await;
}

/// Runs each stream as a task, and ends one whose client leaves its window shut: hyper would
/// neither poll its body nor ever give up.
#[derive(Clone)]
struct Streams {
    connection: Rc<Connection>,
    /// The connection's task, which must start its idle timer when the last stream ends.
    task: Waker,
}

impl<F: Future<Output = ()> + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        let Self { connection, task } = self.clone();
        tokio::task::spawn_local(async move {
            until_stalled(stream, &connection).await;
            if connection.requests_in_flight.get() == 0 {
                task.wake();
            }
        });
    }
}

async fn until_stalled(stream: impl Future<Output = ()>, connection: &Connection) {
    let mut stream = pin!(stream);
    let (mut alarm, mut deadline) = (Alarm::default(), None);
    poll_fn(|cx| {
        let outcome = stream.as_mut().poll(cx);
        match connection.body_state.take() {
            _ if outcome.is_ready() => return Poll::Ready(()),
            Some(BodyState::WaitingForClient(stall)) => deadline = Some(Instant::now() + stall),
            Some(BodyState::WaitingForBackend) => deadline = None,
            None => {}
        }
        deadline.map_or(Poll::Pending, |deadline| alarm.poll_until(deadline, cx))
    })
    .await;
}
