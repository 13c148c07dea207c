//! The runner and the real `Control`, in paused time, against a store that fails or hangs.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use tokio::time::sleep;

use super::*;
use crate::config::Document;
use crate::control::Control;
use crate::rollout::{Kind, Outcome, Side};
use crate::table::Plan;
use crate::telemetry::WorkerId;

/// Left alone, both rollouts rise to 25% and wait there. No test connects to an endpoint.
const FILE: &str = "
    backends = { v1.endpoints = '127.0.0.1:1', v2.endpoints = '127.0.0.1:2', v3.endpoints = '127.0.0.1:3' }
    routes.cart = { host = 'cart.test', backend = 'v1', rollout = { to = 'v3', SETTINGS } }
    routes.shop = { host = 'shop.test', backend = 'v1', rollout = { to = 'v2', SETTINGS, HOOKS } }";
const SETTINGS: &str = "min_step = '5s', advance_when_quiet = true, \
                        steps = [5, { weight = 25, approve = true }, 50]";
const HOOKS: &str = "webhooks = [{ url = 'http://hook.test', on = 'end' }]";

/// What goes wrong. The faults of writes strike only the rollout `shop`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    WritesFail,
    WritesLandButFail,
    WritesHang,
    PeersUnknown,
    PeerHangs,
}
use Trouble::*;
use http::Method;

struct Fake {
    control: SharedControl,
    is_shared: bool,
    trouble: Cell<Option<Trouble>>,
    /// The decisions announced for `shop`.
    announced: RefCell<Vec<Kind>>,
    webhook_calls: Cell<u32>,
}

struct FakeStore<'a, const SHARED: bool>(&'a Fake);

impl<const SHARED: bool> Store for FakeStore<'_, SHARED> {
    const IS_SHARED: bool = SHARED;

    async fn save(&self, rollout: &Name, state: Option<&State>) -> Result<(), String> {
        let trouble = || self.0.trouble.get().filter(|_| &**rollout == "shop");
        while trouble() == Some(WritesHang) {
            sleep(Duration::from_millis(70)).await;
        }
        // This stands for a shared store's watch.
        if SHARED && trouble() != Some(WritesFail) {
            self.0.control.borrow_mut().set_rollout_state(rollout, state.cloned().map(Ok));
            self.0.control.borrow_mut().publish();
        }
        match trouble() {
            Some(WritesFail | WritesLandButFail) => Err("no space left".to_owned()),
            _ => Ok(()),
        }
    }

    async fn announce(&self, rollout: &Name, decision: &Decision) {
        self.0.announced.borrow_mut().extend((&**rollout == "shop").then_some(decision.kind));
    }

    async fn record(&self, _: &Name, _: &[PastRelease]) -> Result<(), String> {
        Ok(())
    }

    async fn peers(&self) -> Result<Vec<Peer>, String> {
        match self.0.trouble.get() {
            Some(PeersUnknown) => Err("no Leases".to_owned()),
            Some(PeerHangs) => {
                sleep(Duration::from_millis(650)).await;
                Ok(vec![Peer { name: "replica-2".to_owned(), reports: None, is_cut_off: false }])
            }
            _ => Ok(Vec::new()),
        }
    }

    async fn addresses(&self, _: &Name, _: Target<'_>) -> Result<Vec<SocketAddr>, String> {
        self.0.webhook_calls.update(|calls| calls + 1);
        std::future::pending().await
    }
}

impl Fake {
    fn plan(&self, route: &str) -> Arc<Plan> {
        self.control.borrow().routes[&route.parse::<Name>().unwrap()].rules[0].plan.load_full()
    }

    /// The percentage of the route's requests that the live table sends to the canary.
    fn weight(&self, route: &str) -> f64 {
        let share = self.plan(route).variants.iter().find(|it| &*it.key != "v1").map(|it| it.share);
        (share.unwrap_or(0.0) * 100.0).round()
    }

    async fn wait(&self, seconds: u64, trouble: Option<Trouble>) {
        self.trouble.set(trouble);
        sleep(Duration::from_secs(seconds)).await;
    }

    /// For five seconds, all of the requests to the canary of `shop` fail.
    async fn break_canary(&self, trouble: Trouble) {
        let (counters, _) = self.plan("shop").counters[0].clone().unwrap();
        let worker = WorkerId::all(1).next().unwrap();
        for _ in 0..5 {
            for side in Side::BOTH.repeat(100) {
                let outcome = if side == Side::Canary { Outcome::Failed } else { Outcome::Served };
                counters.end(
                    worker,
                    &counters.begin(worker, side, None, &Method::GET, "/"),
                    outcome,
                    std::time::Instant::now(),
                );
            }
            self.wait(1, Some(trouble)).await;
        }
    }

    fn reports_a_problem(&self) -> bool {
        let problems = format!("{:?}", self.control.borrow().live.problems.load());
        problems.contains("its state cannot be stored: no space left")
    }
}

/// Runs `test` with a local store and with a shared one, once the canaries have 5%.
async fn at_first_step(test: impl AsyncFn(&Fake)) {
    for is_shared in [false, true] {
        let text = FILE.replace("SETTINGS", SETTINGS).replace("HOOKS", HOOKS);
        let document = Document::parse("splitway.toml", text).unwrap();
        let mut control = Control::new(Arc::default());
        for backend in document.backends.keys() {
            control.set_endpoints(backend, &[([127, 0, 0, 1], 1).into()]);
        }
        document.routes.iter().for_each(|route| control.set_route(route));
        control.publish();
        let (control, (trouble, announced, webhook_calls)) =
            (SharedControl::new(control.into()), Default::default());
        let fake = &Fake { control, is_shared, trouble, announced, webhook_calls };
        let test = async {
            // Tests act between ticks.
            sleep(Duration::from_millis(1200)).await;
            assert_eq!(fake.weight("shop"), 5.0);
            assert_eq!(fake.announced.take(), [Kind::Started, Kind::Stepped]);
            test(fake).await;
        };
        let (local, shared) = (FakeStore::<false>(fake), FakeStore::<true>(fake));
        tokio::select! {
            () = run(&local, &fake.control), if !is_shared => {}
            () = run(&shared, &fake.control), if is_shared => {}
            () = test => {}
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_broken_write_holds_only_its_own_rollout_until_the_store_heals() {
    for trouble in [WritesFail, WritesLandButFail, WritesHang] {
        at_first_step(async |fake| {
            fake.wait(30, Some(trouble)).await;
            // Replicas follow what a shared store holds, whatever its writer was told.
            let held = if fake.is_shared && trouble == WritesLandButFail { 25.0 } else { 5.0 };
            assert_eq!((fake.weight("shop"), fake.weight("cart")), (held, 25.0), "{trouble:?}");
            assert_eq!(fake.reports_a_problem(), trouble != WritesHang);
            assert_eq!(fake.announced.take(), []);

            fake.wait(30, None).await;
            assert_eq!((fake.weight("shop"), fake.reports_a_problem()), (25.0, false));
            assert_eq!(fake.announced.take(), [Kind::Stepped, Kind::AwaitingApproval]);
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_moves_traffic_at_once_and_is_told_only_when_stored() {
    for trouble in [WritesFail, WritesLandButFail, WritesHang] {
        at_first_step(async |fake| {
            // A write of mere progress is under way before the canary breaks.
            fake.wait(3, Some(trouble)).await;
            fake.break_canary(trouble).await;
            assert_eq!(fake.weight("shop"), 0.0, "{trouble:?}");
            assert_eq!((fake.announced.take(), fake.webhook_calls.get()), (vec![], 0));

            fake.wait(30, None).await;
            assert_eq!((fake.weight("shop"), fake.webhook_calls.get()), (0.0, 1));
            let announced = fake.announced.take();
            assert_eq!(announced.iter().filter(|kind| **kind == Kind::RolledBack).count(), 1);
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn peers_that_do_not_answer_hold_a_step_but_not_a_rollback() {
    for trouble in [PeersUnknown, PeerHangs] {
        at_first_step(async |fake| {
            fake.wait(30, Some(trouble)).await;
            assert_eq!((fake.weight("shop"), fake.weight("cart")), (5.0, 5.0));
            fake.break_canary(trouble).await;
            assert_eq!((fake.weight("shop"), fake.announced.take()), (0.0, vec![Kind::RolledBack]));
            fake.wait(5, None).await;
            assert_eq!(fake.weight("cart"), 25.0);
        })
        .await;
    }
}
