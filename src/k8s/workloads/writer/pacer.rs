//! When one workload's next batch of writes may begin. There is no I/O here.

use std::time::Duration;

use tokio::time::Instant;

use crate::k8s::api::queue::Backoff;
use crate::k8s::workloads::plan::Action;

/// How long to wait for the watch to show a write, which the controller may have undone already.
const ECHO: Duration = Duration::from_secs(1);
const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(10) };
/// A failure is reported after this many in a row, which take three seconds.
const LASTING_FAILURES: u32 = 6;
/// Bounds a fight with someone who undoes each write.
const MOST_BATCHES_A_SECOND: u32 = 20;

#[derive(Default)]
pub(super) struct Pacer {
    is_busy: bool,
    /// The last batch, and when it ended.
    last: Option<(Batch, Instant)>,
    batches_this_second: u32,
    failures: u32,
    /// The error stays as it was first reported, since other words would make another Event.
    lasting_failure: Option<String>,
}

pub(super) struct Batch {
    /// The resourceVersion of the workload that the batch was planned from.
    pub(super) version: Box<str>,
    /// The actions that were made, or that found their object changed or gone.
    pub(super) answered: Vec<Action>,
    pub(super) failed: Option<(Action, String)>,
}

impl Pacer {
    pub(super) fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub(super) fn is_failing(&self) -> bool {
        self.failures > 0
    }

    /// Whether the pacer holds nothing, and can be dropped.
    pub(super) fn is_idle(&self) -> bool {
        !self.is_busy && self.last.is_none() && self.batches_this_second == 0
    }

    pub(super) fn lasting_failure(&self) -> Option<&str> {
        self.lasting_failure.as_deref()
    }

    /// Until when these writes, planned from this `version` of the workload, must wait, if at all.
    pub(super) fn closed_until(&self, actions: &[Action], version: &str) -> Option<Instant> {
        let (last, ended) = self.last.as_ref()?;
        // Until the watch has shown all of the last writes, a plan is made from stale objects.
        let is_unseen = last.answered.iter().any(|action| match action.is_of_workload() {
            true => *last.version == *version,
            false => actions.contains(action),
        });
        let is_retry = last.failed.as_ref().is_some_and(|(action, _)| actions.contains(action));
        let waits = [
            (is_unseen, ECHO),
            (is_retry, RETRY.delay(self.failures)),
            (self.batches_this_second >= MOST_BATCHES_A_SECOND, RETRY.first),
        ];
        let waits = waits.into_iter().filter_map(|(applies, wait)| applies.then_some(wait));
        Some(*ended + waits.max()?).filter(|until| Instant::now() < *until)
    }

    pub(super) fn begin(&mut self) {
        self.is_busy = true;
        self.batches_this_second += 1;
    }

    pub(super) fn end(&mut self, batch: Batch) {
        self.is_busy = false;
        match &batch.failed {
            Some((_, error)) => {
                self.failures = self.failures.saturating_add(1);
                if self.failures == LASTING_FAILURES {
                    self.lasting_failure = Some(error.clone());
                }
            }
            None => (self.failures, self.lasting_failure) = (0, None),
        }
        self.last = Some((batch, Instant::now()));
    }

    /// Forgets the last batch and its failures, when there is nothing left to write.
    pub(super) fn rest(&mut self) {
        (self.last, self.failures, self.lasting_failure) = (None, 0, None);
    }

    pub(super) fn begin_second(&mut self) {
        self.batches_this_second = 0;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep_until;

    use super::*;

    fn scale(replicas: u32) -> Action {
        Action::Scale { set: "a".into(), replicas: Some(replicas) }
    }

    fn batch(pacer: &mut Pacer, answered: &[Action], failed: Option<Action>) {
        let failed = failed.map(|action| (action, "forbidden".to_owned()));
        pacer.begin();
        pacer.end(Batch { version: "1".into(), answered: answered.to_vec(), failed });
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_is_not_repeated_until_it_is_back_or_overdue() {
        let mut pacer = Pacer::default();
        batch(&mut pacer, &[Action::Partition(1)], None);
        assert!(pacer.closed_until(&[Action::Partition(1)], "1").is_some());
        // The partition conflicted with another write, which the watch has now shown.
        assert_eq!(pacer.closed_until(&[Action::Partition(1)], "2"), None);

        batch(&mut pacer, &[scale(1)], None);
        assert_eq!(pacer.closed_until(&[scale(2)], "1"), None);
        sleep_until(pacer.closed_until(&[scale(2), scale(1)], "2").unwrap()).await;
        assert_eq!(pacer.closed_until(&[scale(1)], "2"), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_backs_off_alone_and_is_reported_once_it_lasts() {
        let (mut pacer, mut waits) = (Pacer::default(), Vec::new());
        for _ in 0..9 {
            batch(&mut pacer, &[], Some(scale(1)));
            assert_eq!(pacer.closed_until(&[Action::Partition(1)], "1"), None);
            let wait = pacer.closed_until(&[scale(1)], "2").unwrap() - Instant::now();
            waits.push((wait.as_millis(), pacer.lasting_failure().is_some()));
        }
        assert_eq!([waits[0], waits[4], waits[8]], [(100, false), (1600, false), (10_000, true)]);
        batch(&mut pacer, &[scale(1)], None);
        assert_eq!(pacer.lasting_failure(), None);
    }
}
