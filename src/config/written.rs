//! The file as it is written, before its parts are checked against each other.

use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::num::NonZeroU16;

use serde::Deserialize;
use serde::de::{self, Deserializer};

use super::backend::Backend;
use super::route::Route;
use super::{Flags, Startup, parse_listen};
use crate::model::{Host, Limits, Name, OneOrMany, Period, Shutdown, Timeouts, Trust};
use crate::telemetry::log;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    workers: Option<Workers>,
    state_dir: Option<String>,
    listen: Listen,
    pub(super) log: Log,
    pub(super) timeouts: Timeouts,
    pub(super) limits: Limits,
    pub(super) trust: Trust,
    pub(super) shutdown: Shutdown,
    pub(super) dns: Dns,
    pub(super) certificates: Vec<Certificate>,
    pub(super) backends: Named<Backend>,
    pub(super) routes: Named<Route>,
}

impl File {
    pub(super) fn startup(&self) -> Startup {
        let address = |listener: Option<Listener>| listener.map(|listener| listener.0);
        Startup::default().with(&Flags {
            http: address(self.listen.http),
            https: address(self.listen.https),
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
#[serde(deny_unknown_fields, expecting = "a table such as { http = \"0.0.0.0:8080\" }")]
struct Listen {
    http: Option<Listener>,
    https: Option<Listener>,
    admin: Option<Listener>,
    metrics: Option<Listener>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { level = \"info\" }")]
pub(super) struct Log {
    level: Option<log::Level>,
    format: Option<log::Format>,
    pub(super) access: bool,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { refresh = \"10s\" }")]
pub(super) struct Dns {
    pub(super) refresh: Period,
}

impl Default for Dns {
    fn default() -> Self {
        Self { refresh: Period::secs(10) }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[[certificates]]` section with `cert` and `key`")]
pub(super) struct Certificate {
    pub(super) cert: String,
    pub(super) key: String,
    pub(super) hosts: Option<OneOrMany<Host>>,
}

#[derive(Clone, Copy)]
struct Listener(SocketAddr);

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

impl<'de> Deserialize<'de> for Workers {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        const MOST: u16 = 1024;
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
