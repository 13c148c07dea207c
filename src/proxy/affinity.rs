//! Keeps related requests on one endpoint.

use xxhash_rust::xxh3::xxh3_64;

use super::template::Subject;
use crate::model::{Affinity, Balance, SocketAddress, Sticky};
use crate::split::cookie::{self, Pin};
use crate::split::{Choice, Preset, RandomId, Why};
use crate::table::Plan;
use crate::upstream::{Backend, Preference, endpoint_tag};

const LONGEST_ID: usize = 128;
/// With this many, an issued cookie is just under 1 KiB. The oldest pin makes room for a new one.
const MOST_PINS: usize = 60;

/// Where a request would like to go, and what its cookie says.
#[derive(Clone)]
pub(super) struct Attachment {
    key: u64,
    /// Present if the route keeps to an endpoint by cookie.
    visitor: Option<Visitor>,
}

#[derive(Clone)]
struct Visitor {
    /// The cookie's value without its pins.
    name: String,
    has_cookie: bool,
    is_persistent: bool,
    /// The endpoint that an earlier release put in the cookie, of whichever backend.
    tag: Option<u64>,
    /// The newest first.
    pins: Vec<Pin>,
}

impl Attachment {
    pub(super) fn new(
        balance: &Balance,
        plan: &Plan,
        subject: &Subject,
        choice: &Choice,
        preset: Option<&Preset>,
    ) -> Option<Box<Self>> {
        let is_persistent = match balance {
            Balance::Affinity(affinity) => *affinity == Affinity::Persistent,
            Balance::Hash(template) => {
                // Requests that lack the key are spread, instead of all meeting on one endpoint.
                let key = Some(subject.fill(template)).filter(|key| !key.is_empty())?;
                return Some(Box::new(Self { key: xxh3_64(key.as_bytes()), visitor: None }));
            }
        };
        let view = subject.view();
        let sent = view.cookies(cookie_name(plan)).find_map(|value| {
            let name = str::from_utf8(cookie::without_pins(value)).ok()?;
            let is_usable = (1..=LONGEST_ID).contains(&name.len())
                && name.bytes().all(|b| b.is_ascii_graphic());
            is_usable.then_some(name)
        });
        let name = match (sent, choice.why) {
            (Some(name), _) => name.to_owned(),
            (None, Why::NewVisitor(id)) => id.as_str().to_owned(),
            (None, _) => {
                let own = || match choice.why {
                    Why::Override(_) => plan.splitter.id_for(choice.variant),
                    _ => RandomId::random(),
                };
                preset.and_then(|it| it.id).unwrap_or_else(own).as_str().to_owned()
            }
        };
        // Beside an experiment's cookie for the whole domain, the host's own is the later one.
        let own = view.cookies(cookie_name(plan)).filter(|it| it.starts_with(name.as_bytes()));
        let pinned = is_persistent.then(|| own.last()).flatten().unwrap_or_default();
        Some(Box::new(Self {
            key: xxh3_64(cookie::id(name.as_bytes())),
            visitor: Some(Visitor {
                has_cookie: sent.is_some(),
                is_persistent,
                tag: name.split_once('.').and_then(|(_, tag)| u64::from_str_radix(tag, 16).ok()),
                pins: cookie::pins(pinned).take(MOST_PINS).collect(),
                name,
            }),
        }))
    }

    /// It depends on the backend, since a request may fail over to another variant's.
    pub(super) fn preference(&self, backend: &Backend) -> Preference {
        let visitor = self.visitor.as_ref().filter(|visitor| visitor.is_persistent);
        Preference { key: self.key, endpoint: visitor.and_then(|it| it.endpoint_of(backend)) }
    }

    /// The cookie's new value, if the client's is missing or does not name the endpoint that served.
    pub(super) fn cookie(
        &self,
        backend: &Backend,
        served_by: Option<SocketAddress>,
    ) -> Option<String> {
        let Visitor { name, has_cookie, is_persistent, tag, pins } = self.visitor.as_ref()?;
        let Some(served_by) = served_by.filter(|_| *is_persistent).map(endpoint_tag) else {
            return (!has_cookie).then(|| name.clone());
        };
        let new = Pin { backend: backend_tag(backend), endpoint: served_by as u32 };
        let old = pins.iter().find(|pin| pin.backend == new.backend);
        if old.map_or(*tag == Some(served_by), |old| *old == new) {
            return None;
        }
        let others = pins.iter().filter(|pin| pin.backend != new.backend);
        let kept = Vec::from_iter([&new].into_iter().chain(others).take(MOST_PINS));
        Some(kept.iter().rev().fold(name.clone(), |value, pin| value + &pin.to_string()))
    }
}

impl Visitor {
    /// The tag of the endpoint that the cookie names. Another backend's pin counts last, so that a
    /// pod keeps its visitors when a promotion moves it from the canary's backend to the stable one.
    fn endpoint_of(&self, backend: &Backend) -> Option<u64> {
        let (own, endpoints) = (backend_tag(backend), backend.endpoints());
        let tags = || endpoints.iter().map(|endpoint| endpoint.tag);
        let pinned = |pin: &Pin| tags().find(|&tag| tag as u32 == pin.endpoint);
        (self.pins.iter().find(|pin| pin.backend == own).and_then(pinned))
            .or_else(|| self.tag.filter(|&named| tags().any(|tag| tag == named)))
            .or_else(|| self.pins.iter().find_map(pinned))
    }
}

/// Clients keep it in cookies, so it must not change between releases.
fn backend_tag(backend: &Backend) -> u32 {
    (xxh3_64(backend.name.as_bytes()) >> 40) as u32
}

pub(super) fn cookie_name(plan: &Plan) -> &str {
    plan.splitter.sticky().issued_cookie().unwrap_or(Sticky::COOKIE)
}
