//! Gathers the replicas' counts for the rollouts that no leader is judging.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{MissedTickBehavior, interval};

use super::{Replica, client};

pub(super) async fn run(replica: Rc<Replica>) {
    let mut seconds = interval(Duration::from_secs(1));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        seconds.tick().await;
        let cases = replica.control.borrow_mut().deputy_cases();
        if cases.is_empty() {
            continue;
        }
        let members = replica.members.borrow().everyone();
        let asked = members.iter().map(|it| client::ask_as_deputy(&replica.signer, it, &cases));
        let reports = join_all(asked).await.into_iter().flatten().collect();
        replica.control.borrow_mut().judge_as_deputy(reports);
    }
}
