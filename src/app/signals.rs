//! The signals that end or replace the process.

use std::io;

use tokio::signal::unix::{self, SignalKind, signal};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Interrupt,
    Terminate,
}

pub(super) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Signals {
    /// Also returns the listener for SIGUSR2, which asks for an upgrade.
    pub(super) fn new() -> io::Result<(Self, unix::Signal)> {
        // The handler outlives this listener, so SIGHUP ends nothing where no file is reloaded.
        drop(signal(SignalKind::hangup())?);
        let endings = Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        };
        Ok((endings, signal(SignalKind::user_defined2())?))
    }

    pub(super) async fn next(&mut self) -> Ending {
        tokio::select! {
            _ = self.interrupt.recv() => Ending::Interrupt,
            _ = self.terminate.recv() => Ending::Terminate,
        }
    }
}
