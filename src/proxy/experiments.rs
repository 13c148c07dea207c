//! A request's part in the experiments of its host: its arms, and what it adds to their counts.

mod browser;
mod goals;

use std::borrow::Cow;
use std::cell::Cell;
use std::ptr;
use std::rc::Rc;
use std::time::Duration;

use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};

use self::browser::Fetch;
use self::goals::Report;
pub(super) use self::goals::take_reports;
use super::inbound::Inbound;
use super::plans::Held;
use super::record::Record;
use super::worker::Worker;
use super::{privacy, renewal};
use crate::experiment::{self, Assignment, Identity, Micros, Proof, Seen, Visitor};
use crate::model::{CookieSettings, KeySource};
use crate::split::robots::is_robot;
use crate::split::{Choice, Preset, RandomId, RequestView, Why, cookie};
use crate::table::{Offer, Plan, Site, Table};
use crate::telemetry::Detour;

pub(super) const VISITOR: &str = "x-splitway-visitor";
pub(super) const ARMS: &str = "x-splitway-arms";
const LONGEST_ID: usize = 128;

pub(super) struct Visit {
    site: Held<Site>,
    seats: Vec<Seat>,
    pub(super) preset: Preset,
    /// The value of [`VISITOR`], and then that of [`ARMS`].
    told: Vec<u8>,
    visitor_length: usize,
    /// The index of the seat in the route's first experiment.
    first: Option<usize>,
    /// A browser asks in case it is wanted, and nobody may ever see the answer.
    is_prefetch: bool,
    /// The request has been counted, or is not to be.
    is_noted: Cell<bool>,
    is_overridden: Cell<bool>,
}

/// The request in one experiment.
struct Seat {
    /// An index into the site's experiments.
    offer: usize,
    arm: Option<usize>,
    /// The route has joined the experiment, and does not merely share a host with it.
    is_member: bool,
    /// What the browser's copy of the arm says: `Some(true)` if it is right.
    arm_cookie: Option<bool>,
    /// The visitor's hash, if the issued cookie is their key.
    by_cookie: Option<u64>,
    is_new: bool,
    counted: Option<Counted>,
}

struct Counted {
    visitor: u64,
    is_sure: bool,
    /// A bit for each goal that a good answer to this request reaches.
    goals: u8,
    identity: Cell<Option<Box<Identity>>>,
}

impl Visit {
    #[inline(never)]
    pub(super) fn begin(
        table: &Table,
        worker: &Worker,
        plan: &Plan,
        (request, view): (&Inbound, &RequestView),
    ) -> Option<Rc<Self>> {
        let site = table.site(plan, request.host())?;
        let (mut seats, mut preset) = (Vec::with_capacity(site.on_host), Preset::default());
        let (mut told, mut visitor_length) = (Vec::with_capacity(96), 0);
        let (mut first, fetch) = (None, Fetch::of(request));
        for (index, offer) in site.experiments.iter().enumerate() {
            let experiment = &*offer.run.experiment;
            let membership = plan.membership(&experiment.name);
            if membership.is_none() && index >= site.on_host {
                continue;
            }
            let new_id = || {
                let may_issue = !view.withholds_cookies(&request.method, request.host());
                may_issue.then(|| *preset.id.get_or_insert_with(RandomId::random))
            };
            let sent = offer.sent(view);
            let assignment = offer.run.assign(view, sent.id, new_id);
            let arm = assignment.arm().map(|arm| &experiment.arms[arm].name);
            let mut seat = Seat {
                offer: index,
                arm: assignment.arm(),
                is_member: membership.is_some(),
                arm_cookie: sent.arm.map(|sent| arm.is_some_and(|arm| arm.as_bytes() == sent)),
                by_cookie: None,
                is_new: false,
                counted: None,
            };
            if membership.zip(plan.experiments.first()).is_some_and(|(own, it)| ptr::eq(own, it)) {
                first = Some(seats.len());
            }
            if let Assignment::Drawn(_, visitor) = &assignment {
                let source = &experiment.sticky.0[visitor.source];
                seat.by_cookie = matches!(source, KeySource::SetCookie(_)).then_some(visitor.hash);
                seat.is_new = visitor.is_new;
                seat.counted = count(offer, &seat, visitor, (request, view, fetch), table);
                // Experiments may know a visitor by different keys, and the route's own comes first.
                if visitor_length == 0 || first == Some(seats.len()) {
                    let id = public_id(visitor, source);
                    match told.is_empty() {
                        true => told.extend_from_slice(&id),
                        false => told = [&id, &told[visitor_length..]].concat(),
                    }
                    visitor_length = id.len();
                }
            }
            if let Some((index, arm)) = seat.arm.zip(arm) {
                if told.len() > visitor_length {
                    told.extend_from_slice(b", ");
                }
                told.extend_from_slice(offer.tells_arm[index].as_bytes());
                preset.variant = preset.variant.or_else(|| membership?.variant(arm));
            }
            seats.push(seat);
        }
        let (site, is_noted, is_overridden) = (worker.sites.hold(site), false.into(), false.into());
        Some(Rc::new(Self {
            site,
            seats,
            preset,
            told,
            visitor_length,
            first,
            is_prefetch: fetch.is_prefetch,
            is_noted,
            is_overridden,
        }))
    }

    /// A request that an override of the route has sent elsewhere is not counted.
    pub(super) fn follow(&self, choice: &Choice) {
        self.is_overridden.set(matches!(choice.why, Why::Override(_)));
    }

    /// The headers that tell the backend. Those with nothing to say are empty.
    pub(super) fn headers(&self) -> [(&'static str, &[u8]); 2] {
        let (visitor, arms) = self.told.split_at(self.visitor_length);
        [(VISITOR, visitor), (ARMS, arms)]
    }

    /// The arm that stands for the variant, on a route that has joined an experiment.
    pub(super) fn variant(&self) -> Option<&str> {
        let seat = &self.seats[self.first.filter(|_| !self.is_overridden.get())?];
        Some(&self.site.experiments[seat.offer].run.experiment.arms[seat.arm.unwrap_or(0)].name)
    }

    /// Whether another visitor could get another answer under the same URL.
    pub(super) fn differs_by_user(&self) -> bool {
        self.seats().any(|(seat, offer)| {
            let experiment = &offer.run.experiment;
            let is_one_for_all = experiment.arms[0].share == 1.0 && seat.arm.unwrap_or(0) == 0
                || !experiment.draws()
                    && experiment.audience.0.is_empty()
                    && seat.arm.is_some_and(|arm| experiment.arms[arm].share > 0.0);
            seat.is_member && !is_one_for_all
        })
    }

    /// Counts the request, once. `choice` is `None` if it went to no backend.
    pub(super) fn note(&self, record: &Record, status: u16, choice: Option<&Choice>) {
        if self.is_noted.replace(true) || self.is_overridden.get() {
            return;
        }
        // A visitor whose arm was down has met that, although another arm's backend served them.
        let was_down = choice.and_then(|it| it.instead_of).is_some_and(|(_, detour)| {
            detour == Detour::Failover
                && choice.is_some_and(|it| Some(it.drawn) != self.preset.variant)
        });
        let has_failed = status >= 500 || was_down && self.preset.variant.is_some();
        for (seat, offer, arm, counted) in self.counted() {
            let goals = if status < 400 && !self.is_prefetch { counted.goals } else { 0 };
            if !seat.is_member && goals == 0 {
                continue;
            }
            let (visitor, took) = (counted.visitor, || record.started.elapsed());
            let mut batch = offer.run.batch(record.connection.worker.id);
            if seat.is_member {
                let (is_sure, has_returned) = (counted.is_sure, seat.arm_cookie == Some(true));
                let seen = Seen { visitor, arm, is_sure, has_returned, has_failed };
                batch.expose(&seen, took, || (began(took()), counted.identity.take()));
            }
            for goal in (0..(u8::BITS - goals.leading_zeros()) as usize)
                .filter(|goal| goals >> goal & 1 == 1)
            {
                batch.convert((visitor, arm), (goal, 0.0), began(took()), seat.proof());
            }
        }
    }

    /// Counts the goals that a backend has reported.
    pub(super) fn report(&self, record: &Record, reports: &[HeaderValue]) {
        if self.is_overridden.get() || self.is_prefetch {
            return;
        }
        let at = began(record.started.elapsed());
        for Report { name, value } in reports.iter().flat_map(goals::read) {
            let goal = |offer: &Offer| {
                offer.run.experiment.goals.iter().position(|it| it.0.eq_ignore_ascii_case(name))
            };
            if self.site.experiments.iter().all(|offer| goal(offer).is_none()) {
                goals::complain(name, "no experiment of this host has a goal of this name");
            } else if value.is_none() {
                goals::complain(name, "its value counts as 0: write a number such as 1299.90");
            }
            for (seat, offer, arm, counted) in self.counted() {
                let Some(goal) = goal(offer) else { continue };
                let mut batch = offer.run.batch(record.connection.worker.id);
                batch.convert(
                    (counted.visitor, arm),
                    (goal, value.unwrap_or(0.0)),
                    at,
                    seat.proof(),
                );
            }
        }
    }

    /// The settings with which this host's experiments set the cookie of this name.
    pub(super) fn cookie(&self, name: &str) -> Option<&CookieSettings> {
        let is_it = |offer: &Offer| offer.run.experiment.sticky.issued_cookie() == Some(name);
        let own = self.seats().filter(|(seat, offer)| seat.by_cookie.is_some() && is_it(offer));
        own.map(|(_, offer)| &offer.cookie).next()
    }

    /// Issues or renews the visitor's cookie, and brings the browser's copy of each arm up to date.
    /// A route that has not joined sets a cookie only if it `is_first_page`. True if any was set.
    pub(super) fn set_cookies(
        &self,
        record: &Record,
        view: &RequestView,
        is_first_page: impl Fn(&HeaderMap) -> bool,
        headers: &mut HeaderMap,
    ) -> bool {
        let mut has_set = false;
        for (seat, offer) in self.seats() {
            let may_set = seat.is_member || is_first_page(headers);
            let by_cookie = seat.by_cookie.filter(|_| may_set);
            let is_due = by_cookie.is_some_and(|it| renewal::is_due(it, &offer.cookie, record));
            if let Some(name) = offer.run.experiment.sticky.issued_cookie()
                && (is_due || may_set && seat.is_new)
            {
                let id = match self.preset.id.as_ref().filter(|_| seat.is_new) {
                    Some(id) => Some(id.as_str()),
                    None => offer.sent(view).id.and_then(cookie::as_issued),
                };
                has_set |= id.is_some_and(|id| {
                    privacy::set_cookie(&offer.cookie, (name, id), record.https, headers)
                });
            }
            let of_arm = match (seat.arm, seat.arm_cookie) {
                (Some(arm), Some(true)) if is_due => {
                    offer.sets_arm[arm][usize::from(record.https)].clone()
                }
                _ if !seat.is_member => None,
                (Some(arm), None | Some(false)) => {
                    offer.sets_arm[arm][usize::from(record.https)].clone()
                }
                (None, Some(_)) => {
                    let expired =
                        offer.cookie.expired().render(&offer.arm_cookie, "", record.https);
                    expired.try_into().ok()
                }
                _ => None,
            };
            has_set |= of_arm.map(|cookie| headers.append(SET_COOKIE, cookie)).is_some();
        }
        has_set
    }

    fn seats(&self) -> impl Iterator<Item = (&Seat, &Offer)> {
        self.seats.iter().map(|seat| (seat, &self.site.experiments[seat.offer]))
    }

    fn counted(&self) -> impl Iterator<Item = (&Seat, &Offer, usize, &Counted)> {
        self.seats()
            .filter_map(|(seat, offer)| Some((seat, offer, seat.arm?, seat.counted.as_ref()?)))
    }
}

impl Seat {
    fn proof(&self) -> Proof {
        match self {
            Self { is_member: true, .. } => Proof::Route,
            Self { arm_cookie: Some(_), .. } => Proof::Cookie,
            _ => Proof::None,
        }
    }
}

/// `None` if the request is no person's, or may be that of a client which keeps no cookie.
///
/// Nothing that the arm does may decide who counts. A browser that loads a page counts at once, even
/// if it never comes back. Another client counts once it returns the cookie, and is marked as unsure.
fn count(
    offer: &Offer,
    seat: &Seat,
    visitor: &Visitor,
    (request, view, fetch): (&Inbound, &RequestView, Fetch),
    table: &Table,
) -> Option<Counted> {
    let (experiment, method, path) = (&*offer.run.experiment, &request.method, request.path());
    let is_sure =
        seat.by_cookie.is_none() || fetch.loads_page || !visitor.is_new && fetch.is_by_browser;
    let is_left_out = visitor.is_new && !is_sure
        || is_robot(method, path, view)
        || view.is_among(&experiment.ignore, method, path);
    if is_left_out {
        return None;
    }
    let identity = (seat.is_member && table.settings.exposure_log.is_some()).then(|| {
        let source = &experiment.sticky.0[visitor.source];
        let id = String::from_utf8_lossy(&public_id(visitor, source)).into();
        let is_users = matches!(source, KeySource::Field(_));
        Box::new(if is_users { Identity::User(id) } else { Identity::Anonymous(id) })
    });
    let goals = goals::of_request(experiment, request, view);
    Some(Counted { visitor: visitor.hash, is_sure, goals, identity: identity.into() })
}

/// The key itself, unless it is an address or would not fit in a header.
fn public_id<'a>(visitor: &'a Visitor, source: &KeySource) -> Cow<'a, [u8]> {
    let is_plain = *source != KeySource::Ip
        && visitor.key.len() <= LONGEST_ID
        && visitor.key.iter().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    match is_plain {
        true => Cow::Borrowed(&visitor.key),
        false => format!("{:012x}", visitor.hash).into_bytes().into(),
    }
}

fn began(ago: Duration) -> Micros {
    experiment::now() - ago.as_micros() as Micros
}
