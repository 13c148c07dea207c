//! An exchange whose answer began before its upload ended.
//!
//! The upload must go on while the client reads nothing, and after the answer is complete. So it
//! cannot depend on the answer's body being polled, and gets a task of its own.

use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use http::StatusCode;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Upload;
use super::http1::Link;
use super::pool::Pool;
use crate::alarm::Alarm;

pub(super) struct Early {
    pub(super) upload: Upload,
    pub(super) answer_complete: bool,
    /// A backend that turned the request down has no use for the rest of it.
    accepted: bool,
    carry_on: oneshot::Sender<()>,
}

impl Early {
    pub(super) fn spawn(
        link: Option<Box<Link>>,
        pool: Rc<Pool>,
        upload: Upload,
        stall: Duration,
        status: StatusCode,
    ) -> Self {
        let (carry_on, told) = oneshot::channel();
        let early = Self {
            upload: upload.clone(),
            answer_complete: false,
            accepted: status.is_success(),
            carry_on,
        };
        tokio::task::spawn_local(async move {
            // While the answer lasts, its timeouts cover the upload too.
            let watch = async {
                if told.await.is_ok() {
                    stalled(&upload, stall).await;
                }
            };
            tokio::select! {
                () = drive(link, &pool) => {}
                () = watch => {}
            }
            upload.abandon();
        });
        early
    }

    pub(super) fn answer_ended(self, at_its_length: bool) {
        if self.accepted && (self.answer_complete || at_its_length) {
            let _ = self.carry_on.send(());
        }
    }
}

async fn drive(link: Option<Box<Link>>, pool: &Pool) {
    let Some(mut link) = link else { return pending().await };
    poll_fn(|cx| {
        let _ = link.poll(cx, |_, _| Poll::<()>::Pending);
        if link.is_ready() || link.is_closed() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    pool.put(link);
}

async fn stalled(upload: &Upload, limit: Duration) {
    let (since, mut alarm) = (Instant::now(), Alarm::default());
    poll_fn(|cx| {
        let since = upload.progress(cx).map_or(since, |upload| since.max(upload.at));
        alarm.poll_until(since + limit, cx)
    })
    .await;
}
