use std::task::{Context, Poll};

use super::http1::Link;
use crate::alarm::Alarm;

/// What moves the bytes of one exchange.
pub(super) enum Carrier {
    /// The request's own task.
    Inline(Box<Link>),
    /// A task of the connection's.
    Task(Alarm),
}

impl Carrier {
    /// Polls `step`, which waits for something that the connection delivers.
    pub(super) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut step: impl FnMut(&mut Context<'_>, &mut Alarm) -> Poll<T>,
    ) -> Poll<T> {
        match self {
            Self::Inline(link) => link.poll(cx, step),
            Self::Task(alarm) => step(cx, alarm),
        }
    }

    pub(super) fn take_link(&mut self) -> Option<Box<Link>> {
        match std::mem::replace(self, Self::Task(Alarm::default())) {
            Self::Inline(link) => Some(link),
            Self::Task(_) => None,
        }
    }
}
