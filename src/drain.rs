//! Lets a worker tell its connections to finish, and wait until they have.
//!
//! It belongs to one thread, so a connection checks it on every poll for the price of a load.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use slab::Slab;
use tokio::sync::Notify;

#[derive(Clone, Default)]
pub(crate) struct Drain(Rc<Inner>);

#[derive(Default)]
struct Inner {
    started: Cell<bool>,
    tasks: RefCell<Slab<Waker>>,
    emptied: Notify,
}

/// Holds a drain open until it is dropped.
pub(crate) struct Guard {
    drain: Drain,
    slot: usize,
}

impl Drain {
    pub(crate) fn guard(&self) -> Guard {
        let slot = self.0.tasks.borrow_mut().insert(Waker::noop().clone());
        Guard { drain: self.clone(), slot }
    }

    pub(crate) fn is_started(&self) -> bool {
        self.0.started.get()
    }

    /// The number of guards that are held.
    pub(crate) fn remaining(&self) -> usize {
        self.0.tasks.borrow().len()
    }

    /// Starts the drain, and returns when the last guard is gone.
    pub(crate) async fn run(&self) {
        self.0.started.set(true);
        self.0.tasks.borrow().iter().for_each(|(_, task)| task.wake_by_ref());
        while self.remaining() > 0 {
            self.0.emptied.notified().await;
        }
    }
}

impl Guard {
    /// Has the calling task woken when the drain starts.
    pub(crate) async fn wake_this_task(&self) {
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        self.drain.0.tasks.borrow_mut()[self.slot] = waker;
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let inner = &self.drain.0;
        inner.tasks.borrow_mut().remove(self.slot);
        if inner.started.get() && self.drain.remaining() == 0 {
            inner.emptied.notify_one();
        }
    }
}
