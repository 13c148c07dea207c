//! What passes between the process and systemd. Without systemd, none of it does anything.

use std::{env, process};

use listenfd::ListenFd;
use miette::{IntoDiagnostic, Result, WrapErr};
use sd_notify::NotifyState;

use super::sockets::{Role, Socket};
use crate::config::Startup;

/// The sockets of socket activation. It changes the environment, so no thread may be running yet.
///
/// A socket's role is its `FileDescriptorName`, or else that of the listener with its port. Of the
/// rest, 443 and 8443 are for HTTPS, and any other port is for HTTP.
pub(super) fn activated(startup: &Startup) -> Result<Vec<Socket>> {
    let (names, mut given) = (env::var("LISTEN_FDNAMES").unwrap_or_default(), ListenFd::from_env());
    let (mut names, mut sockets) = (names.split(':'), Vec::new());
    for index in 0..given.len() {
        let listener = given.take_tcp_listener(index).into_diagnostic().wrap_err(
            "cannot use an activated socket: each must be a `ListenStream` on a TCP port, with `Accept=no`",
        )?;
        let (name, Some(listener)) = (names.next(), listener) else { continue };
        let port = listener.local_addr().into_diagnostic()?.port();
        let named = Role::ALL.into_iter().find(|role| name == Some(role.name()));
        let has_port = |role: &Role| role.address_in(startup).is_some_and(|it| it.port() == port);
        let usual = if matches!(port, 443 | 8443) { Role::Https } else { Role::Http };
        let role = named.or(Role::ALL.into_iter().find(has_port)).unwrap_or(usual);
        sockets.push(Socket::new(role, true, listener).into_diagnostic()?);
    }
    Ok(sockets)
}

pub(super) fn tell_ready() {
    tell(NotifyState::Ready);
}

/// systemd then takes this process's exit for no exit of the service.
pub(super) fn tell_main_process(id: u32) {
    tell(NotifyState::MainPid(id));
}

/// Whether this is the main process of a unit that cannot be told of another.
pub(super) fn ends_with_this_process() -> bool {
    env::var("SYSTEMD_EXEC_PID").is_ok_and(|id| id == process::id().to_string())
        && env::var_os("NOTIFY_SOCKET").is_none()
}

fn tell(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}
