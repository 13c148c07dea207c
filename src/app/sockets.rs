//! The listening sockets: those that the process is given, and those that it opens.

use std::io;
use std::net::{SocketAddr, TcpListener};

use miette::{IntoDiagnostic, Result};
use serde::{Deserialize, Serialize};

use crate::config::{Flags, Startup};
use crate::net::listen;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    Http,
    Https,
    Admin,
    Metrics,
}

impl Role {
    pub(super) const ALL: [Self; 4] = [Self::Http, Self::Https, Self::Admin, Self::Metrics];

    /// Its key under `[listen]`, and its flag.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Admin => "admin",
            Self::Metrics => "metrics",
        }
    }

    pub(super) fn address_in(self, startup: &Startup) -> Option<SocketAddr> {
        match self {
            Self::Http => Some(startup.http),
            Self::Https => startup.https,
            Self::Admin => Some(startup.admin),
            Self::Metrics => startup.metrics,
        }
    }
}

pub(super) struct Socket {
    pub(super) role: Role,
    /// The service manager opened it, so no setting decides its address.
    pub(super) is_activated: bool,
    pub(super) listener: TcpListener,
    pub(super) address: SocketAddr,
}

impl Socket {
    pub(super) fn new(role: Role, is_activated: bool, listener: TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self { role, is_activated, address: listener.local_addr()?, listener })
    }
}

/// Where the process listens, with the ports that the system chose.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Addresses {
    pub(crate) http: SocketAddr,
    pub(crate) https: Option<SocketAddr>,
    pub(crate) admin: SocketAddr,
    pub(crate) metrics: Option<SocketAddr>,
}

impl Addresses {
    pub(super) fn of(sockets: &[Socket], startup: &Startup) -> Self {
        let [http, https, admin, metrics] = Role::ALL.map(|role| first(sockets.iter(), role));
        Self {
            http: http.unwrap_or(startup.http),
            https,
            admin: admin.unwrap_or(startup.admin),
            metrics,
        }
    }
}

fn first<'a>(mut sockets: impl Iterator<Item = &'a Socket>, role: Role) -> Option<SocketAddr> {
    Some(sockets.find(|socket| socket.role == role)?.address)
}

/// An activated socket counts as a flag that gives its address.
pub(super) fn as_flags(given: &[Socket], flags: Flags) -> Flags {
    let activated = |role| first(given.iter().filter(|socket| socket.is_activated), role);
    Flags {
        http: activated(Role::Http).or(flags.http),
        https: activated(Role::Https).or(flags.https),
        admin: activated(Role::Admin).or(flags.admin),
        metrics: activated(Role::Metrics).or(flags.metrics),
        ..flags
    }
}

/// A socket for each address in `startup`. Of those `given`, the ones that no longer fit are closed.
pub(super) fn open(startup: &Startup, given: Vec<Socket>) -> Result<Vec<Socket>> {
    let (mut sockets, mut inherited): (Vec<_>, Vec<_>) =
        given.into_iter().partition(|it| it.is_activated);
    for role in Role::ALL {
        let wanted = role.address_in(startup).filter(|_| first(sockets.iter(), role).is_none());
        let Some(wanted) = wanted.map(listen::supported) else { continue };
        let fits = |it: &Socket| {
            it.address == wanted
                || wanted.port() == 0 && it.role == role && it.address.ip() == wanted.ip()
        };
        let listener = match inherited.iter().position(fits) {
            Some(index) => inherited.swap_remove(index).listener,
            None => {
                listen::open(wanted).map_err(|error| cannot_listen(role.name(), wanted, &error))?
            }
        };
        sockets.push(Socket::new(role, false, listener).into_diagnostic()?);
    }
    Ok(sockets)
}

fn cannot_listen(name: &str, address: SocketAddr, error: &io::Error) -> miette::Report {
    let or_else = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "give the process CAP_NET_BIND_SERVICE, as the systemd unit does, or "
        }
        _ => "",
    };
    let help = format!(
        "{or_else}choose another address, with `--{name}` or with `{name}` under `[listen]`"
    );
    miette::miette!(help = help, "cannot listen on {address}: {error}")
}
