//! How long the workers' connections have to finish.

use std::time::Duration;

use tokio::time::Instant;

/// A client that sends on an idle connection within this time of an upgrade gets its answer, and is
/// told to close, where it might otherwise cross the close and fail.
const IDLE_AFTER_UPGRADE: Duration = Duration::from_secs(5);
const REQUESTS_AFTER_UPGRADE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    /// For an idle connection to bring another request.
    pub(super) idle: Instant,
    /// For tunnels, event streams and gRPC streams, which may never end, and whose clients connect again.
    pub(super) streams: Instant,
    /// For every other request.
    pub(super) requests: Instant,
}

impl Deadlines {
    /// The port is closed until the process has gone, so everything has the same deadline.
    pub(crate) fn for_stop(deadline: Duration) -> Self {
        let now = Instant::now();
        Self { idle: now, streams: now + deadline, requests: now + deadline }
    }

    /// Nobody waits for this process any more, so a long upload or download may finish.
    pub(crate) fn for_upgrade(deadline: Duration) -> Self {
        let now = Instant::now();
        Self {
            idle: now + IDLE_AFTER_UPGRADE.min(deadline / 2),
            streams: now + deadline,
            requests: now + REQUESTS_AFTER_UPGRADE.max(deadline),
        }
    }
}
