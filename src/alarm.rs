//! A timer for deadlines that move on every request and almost never pass.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::time::{Instant, Sleep, sleep_until};

/// Keeps one timer registered, and lets it ring early instead of moving it: a connection that
/// serves thousands of requests a second touches the timer wheel once per timeout.
#[derive(Debug, Default)]
pub(crate) struct Alarm(Option<Pin<Box<Sleep>>>);

impl Alarm {
    /// Ready once `deadline` has passed.
    pub(crate) fn poll_until(&mut self, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if deadline < sleep.deadline() {
            sleep.as_mut().reset(deadline);
        }
        loop {
            ready!(sleep.as_mut().poll(cx));
            if sleep.deadline() >= deadline {
                return Poll::Ready(());
            }
            sleep.as_mut().reset(deadline);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::time::Duration;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn rings_at_the_latest_deadline_given_whether_it_moved_up_or_back() {
        for (first, second) in [(5, 60), (60, 5)] {
            let start = Instant::now();
            let at = |seconds| start + Duration::from_secs(seconds);
            let mut alarm = Alarm::default();
            assert!(poll_fn(|cx| alarm.poll_until(at(first), cx)).now_or_never().is_none());
            poll_fn(|cx| alarm.poll_until(at(second), cx)).await;
            assert_eq!(start.elapsed().as_secs(), second);
        }
    }
}
