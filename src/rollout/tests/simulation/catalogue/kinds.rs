//! The releases of the catalogue, each as a change to the answers that the shop would give.

use super::shop::{Answer, Page, SIGN_IN, Visit};

type Change = fn(&mut Visit, &mut Answer);

pub(super) struct Kind {
    pub(super) name: &'static str,
    /// The share of the canary's requests that a bad release spoils.
    pub(super) touches: f64,
    pub(super) fails_all: bool,
    pub(super) is_tried_in_bake: bool,
    pub(super) canary: Change,
    pub(super) baseline: Change,
    pub(super) both: Change,
    pub(super) extra: Extra,
    /// Left out, there are 1,000 users for each request a second.
    pub(super) users: Option<f64>,
    /// The mean seconds between one side's bursts of failures.
    pub(super) burst_gap: f64,
}

/// Clients that are no customers.
#[derive(Clone, Copy)]
pub(super) enum Extra {
    None,
    /// One request a second.
    HealthChecker,
    /// A fifth as many requests as the customers make, and at least one in two seconds.
    Scanners,
    /// On the canary from the first step, with 2% of the requests and at least one in two seconds.
    BrokenUser,
    /// One client with as many requests as all the others, for a page that is quick and never refused.
    Poller,
}

const SAME: Change = |_, _| {};

const fn kind(name: &'static str, touches: f64, canary: Change) -> Kind {
    Kind {
        name,
        touches,
        fails_all: false,
        is_tried_in_bake: false,
        canary,
        baseline: SAME,
        both: SAME,
        extra: Extra::None,
        users: None,
        burst_gap: 150.0,
    }
}

const fn good(name: &'static str, canary: Change) -> Kind {
    kind(name, 0.0, canary)
}

const fn in_bake_too(kind: Kind) -> Kind {
    Kind { is_tried_in_bake: true, ..kind }
}

/// Gives the answer this status, if the fault `applies`.
fn spoil(applies: bool, answer: &mut Answer, status: u16) {
    if applies {
        answer.status = status;
    }
}

fn delay(applies: bool, answer: &mut Answer, seconds: f64) {
    if applies {
        answer.takes += seconds;
    }
}

fn log_out(visit: &mut Visit, answer: &mut Answer) {
    spoil(visit.page == Page::Account, answer, SIGN_IN);
    spoil(matches!(visit.page, Page::Cart | Page::Pay), answer, 400);
}

pub(super) static BAD: [Kind; 29] = [
    Kind {
        fails_all: true,
        ..in_bake_too(kind("Fails every request", 1.0, |_, it| it.status = 500))
    },
    Kind {
        fails_all: true,
        extra: Extra::HealthChecker,
        ..kind("The same, but passes a health check each second", 1.0, |visit, it| {
            spoil(visit.page != Page::Probe, it, 500)
        })
    },
    Kind { fails_all: true, ..in_bake_too(kind("Hangs", 1.0, |_, it| it.takes = f64::INFINITY)) },
    Kind {
        fails_all: true,
        ..in_bake_too(kind("Answers 404 to everything", 1.0, |_, it| it.status = 404))
    },
    kind("Answers 429 to 10%", 0.1, |visit, it| spoil(visit.dice.chance(0.1), it, 429)),
    in_bake_too(kind("Logs users out, and refuses their POSTs", 0.2, log_out)),
    kind("The same, until each has signed in again", 0.1, |visit, it| {
        if !visit.is_hurt {
            log_out(visit, it)
        }
    }),
    kind("Redirects everything", 1.0, |_, it| it.status = 302),
    kind("Answers empty 200s", 1.0, |_, it| it.is_empty = true),
    in_bake_too(kind("Is three times slower", 1.0, |_, it| it.takes *= 3.0)),
    Kind {
        both: |_, it| it.takes *= 5.0,
        ..kind("The same on a slow route: 0.6 s to 1.8 s", 1.0, |_, it| it.takes *= 3.0)
    },
    Kind {
        both: |_, it| it.takes /= 5.0,
        ..kind("The same on a quick route: 24 ms to 72 ms", 1.0, |_, it| it.takes *= 3.0)
    },
    kind("Takes 5 s longer for 2%", 0.02, |visit, it| delay(visit.dice.chance(0.02), it, 5.0)),
    kind("Hangs on 2%", 0.02, |visit, it| delay(visit.dice.chance(0.02), it, f64::INFINITY)),
    kind("Fails 20%", 0.2, |visit, it| spoil(visit.dice.chance(0.2), it, 500)),
    in_bake_too(kind("Fails 5%", 0.05, |visit, it| spoil(visit.dice.chance(0.05), it, 500))),
    Kind {
        users: Some(40.0),
        ..kind("Fails 5%, with only 40 users", 0.05, |visit, it| {
            spoil(visit.dice.chance(0.05), it, 500)
        })
    },
    kind("Fails 1%, on any path", 0.01, |visit, it| spoil(visit.dice.chance(0.01), it, 500)),
    Kind {
        both: |visit, it| spoil(visit.dice.chance(0.07), it, 500),
        ..kind("Fails 20% on a route that always fails 7%", 0.14, |visit, it| {
            spoil(visit.dice.chance(0.14), it, 500)
        })
    },
    kind("Fails one user in ten", 0.1, |visit, it| spoil(visit.user < 0.1, it, 500)),
    kind("Fails 20% from 50% of the traffic on", 0.2, |visit, it| {
        spoil(visit.weight >= 0.5 && visit.dice.chance(0.2), it, 503)
    }),
    kind("Fails for 5 s in every 30", 0.17, |visit, it| spoil(visit.now % 30.0 > 25.0, it, 502)),
    in_bake_too(kind("`POST /pay/{id}` fails: 1% of requests", 0.01, |visit, it| {
        spoil(visit.page == Page::Pay, it, 500)
    })),
    kind("The same path answers 404", 0.01, |visit, it| spoil(visit.page == Page::Pay, it, 404)),
    kind("The same path takes 3 s longer", 0.01, |visit, it| {
        delay(visit.page == Page::Pay, it, 3.0)
    }),
    Kind {
        both: |visit, it| delay(visit.page == Page::Search, it, 20.0),
        ..kind("The same, beside 10% long polls", 0.01, |visit, it| {
            delay(visit.page == Page::Pay, it, 3.0)
        })
    },
    Kind {
        baseline: |visit, it| spoil(visit.page == Page::Report, it, 404),
        ..kind("Adds a path that hangs: 2% of requests", 0.02, |visit, it| {
            delay(visit.page == Page::Report, it, f64::INFINITY)
        })
    },
    kind("One path fails: 0.3% of requests", 0.003, |visit, it| {
        spoil(visit.page == Page::Coupon, it, 500)
    }),
    in_bake_too(kind("One path fails: 0.1% of requests", 0.001, |visit, it| {
        spoil(visit.page == Page::Refund, it, 500)
    })),
];

pub(super) static GOOD: [Kind; 23] = [
    good("Is the same", SAME),
    Kind { users: Some(40.0), ..good("Is the same, with only 40 users", SAME) },
    good("Is twice as fast", |_, it| it.takes /= 2.0),
    good("Is 30% slower", |_, it| it.takes *= 1.3),
    Kind {
        both: |_, it| it.takes /= 60.0,
        ..good("Takes 6 ms in place of 2 ms", |_, it| it.takes *= 3.0)
    },
    good("Takes 700 ms longer for its first 8 s", |visit, it| delay(visit.age < 8.0, it, 0.7)),
    good("Takes 2 s longer for its first 25 s", |visit, it| delay(visit.age < 25.0, it, 2.0)),
    good("Fails everything for one second", |visit, it| {
        spoil((20.5..21.5).contains(&visit.now), it, 502)
    }),
    good("Redirects one path on purpose: 2% of requests", |visit, it| {
        spoil(visit.page == Page::Report, it, 301)
    }),
    Kind {
        baseline: |visit, it| {
            if visit.page == Page::Report {
                (it.status, it.takes) = (500, 0.01);
            }
        },
        ..good("Mends a slow path that failed at once", SAME)
    },
    Kind {
        baseline: |visit, it| spoil(visit.page == Page::Search, it, 404),
        ..good("Adds a path that takes 3 s: 10% of requests", |visit, it| {
            delay(visit.page == Page::Search, it, 3.0)
        })
    },
    Kind {
        baseline: |visit, it| it.is_front_page = visit.page == Page::Search,
        ..good("The same, where the baseline answers it with its front page", |visit, it| {
            delay(visit.page == Page::Search, it, 3.0)
        })
    },
    Kind {
        baseline: |visit, it| spoil(visit.page == Page::Search, it, 404),
        ..good("Adds a long poll: 10% of requests", |visit, it| {
            delay(visit.page == Page::Search, it, 60.0 * visit.dice.fraction())
        })
    },
    Kind {
        both: |visit, it| spoil(visit.dice.chance(0.07), it, 500),
        ..good("On a route that always fails 7%", SAME)
    },
    Kind {
        both: |visit, it| spoil(visit.dice.chance(0.25), it, 401),
        ..good("On a route that always refuses 25%", SAME)
    },
    Kind {
        both: |visit, it| delay(visit.page == Page::Search, it, 60.0 * visit.dice.fraction()),
        ..good("On a route with 10% long polls", SAME)
    },
    Kind {
        both: |visit, it| delay(visit.page == Page::Report && visit.dice.chance(0.4), it, 15.0),
        ..good("On a route where 0.8% are exports that take 15 s", SAME)
    },
    Kind { burst_gap: 40.0, ..good("With a burst of failures on each side every 40 s", SAME) },
    Kind {
        both: |visit, it| spoil((90.0..105.0).contains(&visit.now), it, 503),
        ..good("Through a shared outage of 15 s", SAME)
    },
    Kind {
        both: |visit, it| spoil(visit.page == Page::Unknown, it, 500),
        extra: Extra::BrokenUser,
        ..good("With one user whose requests all fail", SAME)
    },
    Kind { extra: Extra::Scanners, ..good("Among scanners", SAME) },
    Kind {
        extra: Extra::Poller,
        ..good("Beside one client that makes half of all requests", SAME)
    },
    Kind {
        extra: Extra::HealthChecker,
        ..good("Fails only its health checker's requests", |visit, it| {
            spoil(visit.page == Page::Probe, it, 503)
        })
    },
];
