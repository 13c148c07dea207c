//! The goals that a request reaches, and those that a backend reports.

use std::borrow::Cow;

use http::header::Entry;
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use crate::model::{Experiment, Goal, hop, spelling};
use crate::proxy::inbound::Inbound;
use crate::split::RequestView;
use crate::table::host_of;

const REPORT: &str = "x-splitway-goal";
/// A larger value is a mistake, and its square would drown all others.
const LARGEST_VALUE: f64 = 1e12;

/// A bit for each goal that the request asks for.
pub(super) fn of_request(experiment: &Experiment, request: &Inbound, view: &RequestView) -> u8 {
    let path = || match request.path() {
        path if spelling::is_plain(path) => Cow::Borrowed(path),
        path => {
            spelling::canonical(&spelling::without_dot_segments(path)).unwrap_or_default().into()
        }
    };
    let is_reached = |goal: &Goal| {
        let is_method = match &goal.method {
            Some(method) => *method == request.method,
            None => !matches!(request.method, Method::HEAD | Method::OPTIONS),
        };
        goal.is_request()
            && is_method
            && goal.path.as_ref().is_none_or(|it| it.matches(&path()))
            && goal.host.as_ref().is_none_or(|it| it.covers(&host_of(request.host())))
            && goal.when.as_ref().is_none_or(|it| view.meets(it))
    };
    let goals = experiment.goals.iter().enumerate();
    goals.fold(0, |bits, (index, (_, goal))| bits | u8::from(is_reached(goal)) << index)
}

/// Removes a backend's reports from its headers or trailers. That is done on every route, since a
/// backend may go on reporting revenue after its experiment has ended.
#[inline]
pub(in crate::proxy) fn take_reports(headers: &mut HeaderMap) -> Option<Vec<HeaderValue>> {
    // Looking at a few names costs less than hashing one.
    const NAME: HeaderName = HeaderName::from_static(REPORT);
    static WANTED: HeaderName = NAME;
    if !headers.keys().any(|name| *name == WANTED) {
        return None;
    }
    let Entry::Occupied(reports) = headers.entry(NAME) else { return None };
    Some(reports.remove_entry_mult().1.collect())
}

/// The index and the value of each of the experiment's goals among `order=49.90, signup`. A value
/// that is no number of 0 or more is left out.
pub(super) fn reported(
    experiment: &Experiment,
    reports: &[HeaderValue],
) -> impl Iterator<Item = (usize, f64)> {
    reports.iter().flat_map(|report| hop::tokens(report.as_bytes())).filter_map(|report| {
        let report = str::from_utf8(report).ok()?;
        let name = report.split(['=', ';']).next()?.trim();
        let goal = experiment.goals.iter().position(|(own, _)| own.eq_ignore_ascii_case(name))?;
        let value = report.rsplit_once('=').and_then(|(_, value)| value.trim().parse().ok());
        Some((goal, value.filter(|value| (0.0..=LARGEST_VALUE).contains(value)).unwrap_or(0.0)))
    })
}
