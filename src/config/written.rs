//! The file as it is written, before its parts are checked against each other.

use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;
use std::net::{Ipv6Addr, SocketAddr};
use std::num::NonZeroU16;

use serde::Deserialize;
use serde::de::{self, Deserializer};

use super::backend::Backend;
use super::route::RouteSettings;
use super::{Acme, Flags, Startup, parse_listen};
use crate::model::{
    Host, Limits, Name, OneOrMany, Period, Rollout, Shutdown, Timeouts, Trust, WrittenExperiment,
    WrittenNotify, written_as,
};
use crate::telemetry::log;

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, schemars(title = "Splitway"))]
#[cfg_attr(test, schemars(description = "The configuration file of Splitway."))]
pub(super) struct File {
    /// Threads that serve requests. Left out: one for each CPU that the process may use.
    workers: Option<Workers>,
    /// Where rollouts, experiments and ACME keep their state, relative to this file. Default: `"state"`.
    state_dir: Option<String>,
    /// Where to listen, as `IP:PORT` or `:PORT`. A change needs a restart or an upgrade.
    listen: Listen,
    /// What is logged, and how.
    pub(super) log: Log,
    /// How long to wait. A time has its unit, as in `"500ms"` or `"1m 30s"`.
    pub(super) timeouts: Timeouts,
    /// Limits on clients. The counts are of the whole process.
    pub(super) limits: Limits,
    pub(super) trust: Trust,
    /// What happens after SIGTERM.
    pub(super) shutdown: Shutdown,
    /// How endpoints' names are followed.
    pub(super) dns: Dns,
    /// The operator's values for every rollout, in the file or in a cluster. A rollout's own win.
    #[cfg_attr(test, schemars(schema_with = "super::schema::rollout_defaults"))]
    pub(super) rollout_defaults: Rollout,
    /// Where people are told of starts, waits for approval, promotions, rollbacks and stuck rollouts.
    #[cfg_attr(test, schemars(length(max = crate::model::Notify::MOST)))]
    pub(super) notify: Vec<WrittenNotify>,
    /// Certificates for HTTPS. The first is also shown for any other name.
    pub(super) certificates: Vec<Certificate>,
    /// Gets and renews a certificate for each host that a route names, and moves the default
    /// listeners to ports 80 and 443.
    pub(super) acme: Option<Acme>,
    /// Groups of endpoints, by name.
    pub(super) backends: Named<Backend>,
    /// A/B tests, by name. A route joins one with `experiment`.
    pub(super) experiments: Named<WrittenExperiment>,
    /// Which requests go to which backends, by name.
    pub(super) routes: Named<RouteSettings>,
}

impl File {
    pub(super) fn startup(&self) -> Startup {
        let address = |listener: Option<Listener>| listener.map(|listener| listener.0);
        // A certificate authority comes only to these ports, and by IPv6 if the host has that.
        let for_acme = |port| self.acme.as_ref().map(|_| (Ipv6Addr::UNSPECIFIED, port).into());
        Startup::default().with(&Flags {
            http: address(self.listen.http).or(for_acme(80)),
            https: address(self.listen.https).or(for_acme(443)),
            admin: address(self.listen.admin),
            metrics: address(self.listen.metrics),
            workers: self.workers.map(|workers| workers.0),
            log_format: self.log.format,
            log_level: self.log.level,
            state_dir: self.state_dir.as_ref().map(|path| path.trim().into()),
        })
    }
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { http = \"0.0.0.0:8080\" }")]
struct Listen {
    /// Plain HTTP. With `[acme]`, port 80 unless it is given. Default: `"0.0.0.0:8080"`.
    http: Option<Listener>,
    /// HTTP over TLS. Left out: off, or port 443 with `[acme]`.
    https: Option<Listener>,
    /// Metrics, health and the read-only API. Keep it private. Default: `"127.0.0.1:9900"`.
    admin: Option<Listener>,
    /// Only `/metrics`, `/healthz` and `/readyz`. Left out: off.
    metrics: Option<Listener>,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { level = \"info\" }")]
pub(super) struct Log {
    /// The least severe lines to log. Default: `"info"`.
    #[cfg_attr(test, schemars(schema_with = "super::schema::flag_values::<log::Level>"))]
    level: Option<log::Level>,
    /// How lines are written. Default: `"text"`.
    #[cfg_attr(test, schemars(schema_with = "super::schema::flag_values::<log::Format>"))]
    format: Option<log::Format>,
    /// A line for each request, on standard output.
    pub(super) access: bool,
    /// A file for a JSON line on each visitor of an experiment, relative to this file, or `"-"` for
    /// standard output. Left out: off.
    pub(super) exposures: Option<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table such as { refresh = \"10s\" }")]
pub(super) struct Dns {
    /// Between lookups of a name. Default: `"10s"`.
    pub(super) refresh: Period,
}

impl Default for Dns {
    fn default() -> Self {
        Self { refresh: Period::secs(10) }
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[[certificates]]` section with `cert` and `key`")]
pub(super) struct Certificate {
    /// A PEM chain, with the server's own certificate first.
    pub(super) cert: String,
    /// Its unencrypted PEM key.
    pub(super) key: String,
    /// The server names to show it for. Left out: the certificate's own.
    pub(super) hosts: Option<OneOrMany<Host>>,
}

#[derive(Clone, Copy)]
struct Listener(SocketAddr);

written_as!(Listener, text(r"([0-9.]*|\[.+\]|(?i:localhost)):\+?[0-9]+"));

impl<'de> Deserialize<'de> for Listener {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Listener;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an address such as \"0.0.0.0:8080\" or \":8080\"")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Listener, E> {
                parse_listen(text).map(Listener).map_err(E::custom)
            }
        }

        input.deserialize_str(Visitor)
    }
}

#[derive(Clone, Copy)]
struct Workers(NonZeroU16);

impl Workers {
    const MOST: u16 = 1024;
}

written_as!(Workers, whole(1, Self::MOST));

impl<'de> Deserialize<'de> for Workers {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        const MOST: u16 = Workers::MOST;
        let count = NonZeroU16::deserialize(input).ok().filter(|count| count.get() <= MOST);
        count.map(Self).ok_or_else(|| {
            de::Error::custom(format!(
                "this is not a number of workers: write 1 to {MOST}, or leave it out for one per CPU"
            ))
        })
    }
}

/// Sections by name, in the file's order.
pub(super) struct Named<T>(pub(super) Vec<(Name, T)>);

written_as!(Named<T> where T, by_name::<T>());

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Named<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("named sections, such as `[routes.shop]` or `[backends.shop-v1]`")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Named<T>, A::Error> {
                let (mut sections, mut seen) = (Vec::new(), HashSet::new());
                while let Some((name, section)) = map.next_entry::<Name, T>()? {
                    // TOML lets this through where two names differ only in the spaces around them.
                    if !seen.insert(name.clone()) {
                        return Err(de::Error::custom(format!(
                            "`{name}` is defined twice: keep one"
                        )));
                    }
                    sections.push((name, section));
                }
                Ok(Named(sections))
            }
        }

        input.deserialize_map(Visitor(PhantomData))
    }
}
