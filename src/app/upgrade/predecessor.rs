//! The new process's side of an upgrade.

use std::io::{self, BufRead, BufReader, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::{env, process};

use miette::{IntoDiagnostic, Report, Result, WrapErr, bail};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use tokio::task::spawn_blocking;

use super::{
    DETACH, MOST_SOCKETS, Message, Offer, TAKE_OVER, VARIABLE, VERSION, line, same_command,
};
use crate::app::sockets::Socket;

/// True if this process was only there to start the new one, and is now to exit.
///
/// That makes the new process a child of systemd at once. As a child of the old one, its crash would
/// go unseen for as long as that drains.
pub(in crate::app) fn detach() -> Result<bool> {
    let is_asked = env::var_os(VARIABLE).is_some_and(|part| part == DETACH);
    let started = is_asked.then(|| same_command(TAKE_OVER).spawn()).transpose();
    Ok(started.into_diagnostic().wrap_err("cannot start the new process")?.is_some())
}

/// The process that this one is replacing.
pub(in crate::app) struct Predecessor(UnixStream);

impl Predecessor {
    pub(in crate::app) fn find() -> Result<Option<Self>> {
        if env::var_os(VARIABLE).is_none_or(|part| part != TAKE_OVER) {
            return Ok(None);
        }
        let predecessor = Self(io::stdin().as_fd().try_clone_to_owned().into_diagnostic()?.into());
        predecessor.say(&Message::Started { pid: process::id() })?;
        Ok(Some(predecessor))
    }

    pub(in crate::app) fn sockets(&self) -> Result<Vec<Socket>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_SOCKETS))];
        let (mut text, mut extras) = (vec![0; 64 << 10], RecvAncillaryBuffer::new(&mut space));
        let received =
            recvmsg(&self.0, &mut [IoSliceMut::new(&mut text)], &mut extras, RecvFlags::empty());
        text.truncate(received.into_diagnostic().wrap_err("cannot receive the sockets")?.bytes);
        let Ok(Offer { version: VERSION, sockets }) = serde_json::from_slice(&text) else {
            bail!("this release cannot take over from the running one: restart instead");
        };
        let descriptors = extras.drain().filter_map(|extra| match extra {
            RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
            _ => None,
        });
        let sockets =
            sockets.into_iter().zip(descriptors.flatten()).map(|(offered, descriptor)| {
                fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
                Socket::new(offered.role, offered.is_activated, descriptor.into())
            });
        sockets.collect::<io::Result<_>>().into_diagnostic()
    }

    /// Says that this process can serve, and returns once the rollouts are free to take.
    pub(in crate::app) async fn await_turn(&self) -> Result<()> {
        self.say(&Message::Prepared)?;
        let mut reader = BufReader::new(self.0.try_clone().into_diagnostic()?);
        let read = move || {
            let mut text = String::new();
            reader.read_line(&mut text).ok().and_then(|_| serde_json::from_str(&text).ok())
        };
        match spawn_blocking(read).await {
            Ok(Some(Message::Yours)) => Ok(()),
            _ => bail!("the old process has called the upgrade off"),
        }
    }

    /// If the old process has died meanwhile, this one serves all the same.
    pub(in crate::app) fn tell_ready(&self) {
        let _ = self.say(&Message::Ready);
    }

    pub(in crate::app) fn tell_failure(&self, error: &Report) {
        let _ = self.say(&Message::Failed { why: format!("{error:#}") });
    }

    fn say(&self, message: &Message) -> Result<()> {
        let written = line(message).and_then(|line| (&self.0).write_all(&line));
        written.into_diagnostic().wrap_err("cannot reach the old process")
    }
}
