//! The goals that a request reaches, and those that a backend reports.

use std::borrow::Cow;
use std::cell::Cell;
use std::time::{Duration, Instant};

use http::header::Entry;
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use crate::model::{Experiment, Goal, spelling};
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

#[derive(Debug, PartialEq)]
pub(super) struct Report<'a> {
    pub(super) name: &'a str,
    /// 0 if it has none, and `None` if that is not plainly a number of 0 or more.
    pub(super) value: Option<f64>,
}

/// Reads a list such as `order=49.90;currency=EUR, signup`.
pub(super) fn read(header: &HeaderValue) -> Vec<Report<'_>> {
    let mut reports = Vec::<Report>::new();
    for item in str::from_utf8(header.as_bytes()).unwrap_or_default().split(',') {
        // A comma between digits may stand for thousands or for a point.
        if let Some(last) = reports.last_mut().filter(|it| it.value != Some(0.0))
            && item.starts_with(|it: char| it.is_ascii_digit())
        {
            last.value = None;
            continue;
        }
        let item = item.split(';').next().unwrap_or_default();
        let (name, value) = item.split_once('=').unwrap_or((item, "0"));
        // A currency may follow, and a space before a digit may stand for thousands.
        let value = value.trim_matches(['"', ' ', '\t']).trim_end_matches(char::is_alphabetic);
        let value = value.trim().parse().ok().filter(|it| (0.0..=LARGEST_VALUE).contains(it));
        reports.push(Report { name: name.trim(), value });
    }
    reports.retain(|report| !report.name.is_empty());
    reports
}

/// Logs a report that cannot be used, at most once a minute for each worker.
pub(super) fn complain(goal: &str, problem: &str) {
    thread_local!(static LAST: Cell<Option<Instant>> = const { Cell::new(None) });
    if LAST.get().is_none_or(|last| last.elapsed() >= Duration::from_secs(60)) {
        LAST.set(Some(Instant::now()));
        tracing::warn!(goal, problem, "a backend's X-Splitway-Goal has a mistake");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_only_where_it_is_plain() {
        for (header, expected) in [
            ("order=49.90, signup", &[("order", Some(49.9)), ("signup", Some(0.0))][..]),
            ("signup,2fa,", &[("signup", Some(0.0)), ("2fa", Some(0.0))]),
            ("order=10;qty=3", &[("order", Some(10.0))]),
            ("order = \"49.90\"; currency=EUR", &[("order", Some(49.9))]),
            ("order=49.90 EUR", &[("order", Some(49.9))]),
            ("order=1,299.00, signup", &[("order", None), ("signup", Some(0.0))]),
            ("order=1,299,000", &[("order", None)]),
            ("order=49,90", &[("order", None)]),
            ("order=1 299", &[("order", None)]),
            (
                "order=-5, a=NaN, b=1e300, c=",
                &[("order", None), ("a", None), ("b", None), ("c", None)],
            ),
        ] {
            let header = HeaderValue::from_static(header);
            let reports = Vec::from_iter(read(&header).iter().map(|it| (it.name, it.value)));
            assert_eq!(reports, expected, "{header:?}");
        }
    }
}
