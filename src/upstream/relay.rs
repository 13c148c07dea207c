//! Lets a request's own task drive a pooled connection.
//!
//! hyper's client talks to its connection through channels, and expects the connection to be a
//! task. That costs two trips through the scheduler in each direction. Here both ends are polled
//! by the request with one waker, the relay. A wake-up during that poll only sets a flag, and one
//! from the socket or a timer goes on to whichever task holds the connection now.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

pub(super) struct Relay {
    state: Arc<State>,
    waker: Waker,
}

/// Atomic only because a `Waker` must be. Everything that wakes it runs on the worker's thread.
struct State {
    woken: AtomicBool,
    polling: AtomicBool,
    holder: AtomicWaker,
}

impl Relay {
    /// After this many rounds the task yields, so that one busy stream cannot starve the others.
    const ROUNDS: usize = 8;

    pub(super) fn new() -> Self {
        let state = Arc::new(State {
            woken: AtomicBool::new(true),
            polling: AtomicBool::new(false),
            holder: AtomicWaker::new(),
        });
        Self { waker: state.clone().into(), state }
    }

    /// Calls `step` until it is ready or has nothing left to do. Its flag says whether anything
    /// was woken since the last call.
    pub(super) fn poll<T>(
        &self,
        task: &Context<'_>,
        mut step: impl FnMut(&mut Context<'_>, bool) -> Poll<T>,
    ) -> Poll<T> {
        let state = &*self.state;
        let cx = &mut Context::from_waker(&self.waker);
        state.polling.store(true, Relaxed);
        let mut outcome = Poll::Pending;
        for _ in 0..Self::ROUNDS {
            let woken = state.woken.load(Relaxed);
            state.woken.store(false, Relaxed);
            outcome = step(cx, woken);
            if outcome.is_ready() || !state.woken.load(Relaxed) {
                break;
            }
        }
        state.polling.store(false, Relaxed);
        if outcome.is_pending() {
            if state.woken.load(Relaxed) {
                task.waker().wake_by_ref();
            } else {
                state.holder.register(task.waker());
            }
        }
        outcome
    }
}

impl Wake for State {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.store(true, Relaxed);
        if !self.polling.load(Relaxed) {
            self.holder.wake();
        }
    }
}
