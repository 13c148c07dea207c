//! Passes a long answer from a backend to a client without copying it, where neither uses TLS.
//!
//! hyper still frames the answer, counts its bytes and keeps them in order. But the frames that it
//! gets only stand in for bytes that wait in a pipe. It queues frames as they are, so the socket
//! knows a stand-in by its address, and empties the pipe in its place.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::Frame;

use crate::net::{Pipe, Tcp};
use crate::upstream::{Download, Failure};

/// Below this, a second system call costs more than the copies.
const SHORTEST: u64 = 32 << 10;
/// Of all workers: a quarter of the pipe memory that Linux allows a user. Only an answer whose
/// client is slower than its backend keeps one.
const MOST_PIPES: usize = 16;

/// Never read, so it takes no memory.
static STAND_IN: [u8; Pipe::CAPACITY] = [0; Pipe::CAPACITY];

pub(super) fn is_stand_in(bytes: &[u8]) -> bool {
    STAND_IN.as_ptr_range().contains(&bytes.as_ptr())
}

/// One worker's pipes. An answer that gets none is copied.
#[derive(Default)]
pub(super) struct Pipes {
    most: usize,
    spare: RefCell<Vec<Pipe>>,
    lent: Cell<usize>,
    /// The system has refused one since the last sweep.
    refused: Cell<bool>,
}

impl Pipes {
    pub(super) fn new(workers: u16) -> Self {
        Self { most: MOST_PIPES.div_ceil(workers.into()), ..Self::default() }
    }

    fn lend(&self) -> Option<Pipe> {
        let may_open = self.lent.get() < self.most && !self.refused.get();
        let open = || Pipe::new().inspect_err(|_| self.refused.set(true)).ok();
        let pipe = self.spare.borrow_mut().pop().or_else(|| may_open.then(open)?)?;
        self.lent.update(|lent| lent + 1);
        Some(pipe)
    }

    /// One that still holds a part of somebody's answer is closed.
    fn take_back(&self, pipe: Pipe) {
        self.lent.update(|lent| lent - 1);
        self.spare.borrow_mut().extend(Some(pipe).filter(Pipe::is_empty));
    }

    /// Closes the spare ones, and allows new ones to be asked for.
    pub(super) fn sweep(&self) {
        self.spare.take();
        self.refused.set(false);
    }
}

/// One connection's part: the pipe whose bytes hyper believes that it has.
pub(super) struct Splicer {
    pipes: Rc<Pipes>,
    filled: RefCell<Option<Pipe>>,
}

impl Splicer {
    pub(super) fn new(pipes: Rc<Pipes>) -> Self {
        Self { pipes, filled: RefCell::new(None) }
    }

    /// A stand-in for the next bytes of the answer, or `None` if they are to be read as usual.
    pub(super) fn poll_frame(
        &self,
        cx: &mut Context<'_>,
        download: &mut Download,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        if download.left_in_socket() < SHORTEST {
            return Poll::Ready(None);
        } else if self.is_holding() {
            // `poll_write` wakes the task.
            return Poll::Pending;
        }
        let Some(mut pipe) = self.pipes.lend() else { return Poll::Ready(None) };
        let moved = download.poll_into(cx, &mut pipe);
        if pipe.is_empty() {
            self.pipes.take_back(pipe);
        } else {
            self.filled.replace(Some(pipe));
        }
        moved.map_ok(|length| Frame::data(Bytes::from_static(&STAND_IN[..length]))).map(Some)
    }

    /// Writes what a stand-in stands for.
    pub(super) fn poll_write(&self, cx: &mut Context<'_>, to: &Tcp) -> Poll<io::Result<usize>> {
        let mut filled = self.filled.borrow_mut();
        let moved = ready!(filled.as_mut().ok_or(io::ErrorKind::InvalidData)?.poll_drain(cx, to))?;
        if let Some(pipe) = filled.take_if(|pipe| pipe.is_empty()) {
            self.pipes.take_back(pipe);
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(moved))
    }

    pub(super) fn is_holding(&self) -> bool {
        self.filled.borrow().is_some()
    }
}

impl Drop for Splicer {
    fn drop(&mut self) {
        self.filled.take().into_iter().for_each(|pipe| self.pipes.take_back(pipe));
    }
}
