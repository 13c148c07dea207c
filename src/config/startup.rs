//! The settings that a running process cannot change.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use crate::telemetry::log;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Startup {
    pub(crate) http: SocketAddr,
    pub(crate) https: Option<SocketAddr>,
    pub(crate) admin: SocketAddr,
    pub(crate) metrics: Option<SocketAddr>,
    /// Left out: one for each CPU that the process may use.
    pub(crate) workers: Option<NonZeroU16>,
    pub(crate) log_format: log::Format,
    pub(crate) log_level: log::Level,
    /// Relative to the file, unless it is absolute.
    pub(crate) state_dir: PathBuf,
}

/// What the command line says of the same settings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flags {
    pub(crate) http: Option<SocketAddr>,
    pub(crate) https: Option<SocketAddr>,
    pub(crate) admin: Option<SocketAddr>,
    pub(crate) metrics: Option<SocketAddr>,
    pub(crate) workers: Option<NonZeroU16>,
    pub(crate) log_format: Option<log::Format>,
    pub(crate) log_level: Option<log::Level>,
    pub(crate) state_dir: Option<PathBuf>,
}

/// A key under `[listen]`, and its address.
type Listener = (&'static str, SocketAddr);

impl Default for Startup {
    fn default() -> Self {
        Self {
            http: (Ipv4Addr::UNSPECIFIED, 8080).into(),
            https: None,
            admin: (Ipv4Addr::LOCALHOST, 9900).into(),
            metrics: None,
            workers: None,
            log_format: log::Format::default(),
            log_level: log::Level::default(),
            state_dir: "state".into(),
        }
    }
}

impl Startup {
    /// Flags beat the file.
    pub(crate) fn with(self, flags: &Flags) -> Self {
        Self {
            http: flags.http.unwrap_or(self.http),
            https: flags.https.or(self.https),
            admin: flags.admin.unwrap_or(self.admin),
            metrics: flags.metrics.or(self.metrics),
            workers: flags.workers.or(self.workers),
            log_format: flags.log_format.unwrap_or(self.log_format),
            log_level: flags.log_level.unwrap_or(self.log_level),
            state_dir: flags.state_dir.clone().unwrap_or(self.state_dir),
        }
    }

    /// The keys of the settings that differ.
    pub(crate) fn differences(&self, other: &Self) -> Vec<&'static str> {
        let Self { http, https, admin, metrics, workers, log_format, log_level, ref state_dir } =
            *self;
        let settings = [
            ("listen.http", http != other.http),
            ("listen.https", https != other.https),
            ("listen.admin", admin != other.admin),
            ("listen.metrics", metrics != other.metrics),
            ("workers", workers != other.workers),
            ("log.format", log_format != other.log_format),
            ("log.level", log_level != other.log_level),
            ("state_dir", *state_dir != other.state_dir),
        ];
        settings.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect()
    }

    pub(super) fn listeners(&self) -> impl Iterator<Item = Listener> {
        [
            ("http", Some(self.http)),
            ("https", self.https),
            ("admin", Some(self.admin)),
            ("metrics", self.metrics),
        ]
        .into_iter()
        .filter_map(|(key, address)| Some((key, address?)))
    }

    /// Two listeners that could not both be bound.
    pub(super) fn clashing_listeners(&self) -> Option<[Listener; 2]> {
        self.listeners().enumerate().find_map(|(index, first)| {
            let second =
                self.listeners().skip(index + 1).find(|second| overlap(first.1, second.1))?;
            Some([first, second])
        })
    }
}

fn overlap(a: SocketAddr, b: SocketAddr) -> bool {
    // `[::]` takes IPv4 as well.
    let covers = |wide: IpAddr, ip: IpAddr| {
        wide == ip || wide.is_unspecified() && (wide.is_ipv6() || ip.is_ipv4())
    };
    a.port() != 0 && a.port() == b.port() && (covers(a.ip(), b.ip()) || covers(b.ip(), a.ip()))
}

/// Parses `IP:PORT`, `localhost:PORT`, or `:PORT` for every IPv4 address. Port 0 picks a free one.
pub(crate) fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let short_form = || {
        let (host, port) = text.split_once(':')?;
        let ip = match host.to_ascii_lowercase().as_str() {
            "" => Ipv4Addr::UNSPECIFIED,
            "localhost" => Ipv4Addr::LOCALHOST,
            _ => return None,
        };
        Some(SocketAddr::from((ip, port.parse::<u16>().ok()?)))
    };
    text.parse().ok().or_else(short_form).ok_or_else(|| {
        format!(
            "{text:?} is not an address to listen on: write it like \"0.0.0.0:8080\", \"[::]:8080\", \
             \"localhost:8080\" or \":8080\", with a port up to 65535"
        )
    })
}

/// The flags with which a command finds the proxy of this file or state directory, as a shell takes them.
pub(crate) fn command_flags(file: Option<&Path>, state_dir: Option<&Path>) -> String {
    let flags =
        [("--config", file), ("--state-dir", state_dir)].into_iter().filter_map(|(flag, path)| {
            Some(format!("{flag} {}", shlex::try_quote(&path?.to_string_lossy()).ok()?))
        });
    Vec::from_iter(flags).join(" ")
}
