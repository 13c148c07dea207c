//! Writes lines from a thread of its own, so that a full pipe or a slow disk holds up no request.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

#[derive(Clone, Debug)]
pub(crate) struct Outlet {
    queue: SyncSender<Message>,
    dropped: Arc<AtomicU64>,
}

enum Message {
    Lines(Vec<u8>),
    Flushed(SyncSender<()>),
}

impl Outlet {
    /// Starts the thread. Up to `capacity` calls of `send` wait for it.
    pub(crate) fn spawn(
        name: &str,
        mut out: impl Write + Send + 'static,
        capacity: usize,
    ) -> io::Result<Self> {
        let (queue, messages) = mpsc::sync_channel(capacity);
        let dropped = Arc::<AtomicU64>::default();
        let outlet = Self { queue, dropped: dropped.clone() };
        thread::Builder::new().name(name.to_owned()).spawn(move || {
            for message in messages {
                match message {
                    Message::Lines(lines) => {
                        if out.write_all(&lines).is_err() {
                            dropped.fetch_add(count(&lines), Relaxed);
                        }
                    }
                    Message::Flushed(done) => drop(done),
                }
            }
        })?;
        Ok(outlet)
    }

    /// Queues whole lines, or counts them as dropped if the queue is full.
    pub(crate) fn send(&self, lines: Vec<u8>) {
        if let Err(TrySendError::Full(Message::Lines(lines))) =
            self.queue.try_send(Message::Lines(lines))
        {
            self.dropped.fetch_add(count(&lines), Relaxed);
        }
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// Gives what is queued a moment to be written, before the process exits.
    pub(crate) fn flush(&self) {
        let deadline = Instant::now() + Duration::from_secs(1);
        let (done, flushed) = mpsc::sync_channel(0);
        let mut message = Message::Flushed(done);
        while let Err(TrySendError::Full(again)) = self.queue.try_send(message) {
            if Instant::now() >= deadline {
                return;
            }
            message = again;
            thread::sleep(Duration::from_millis(5));
        }
        let _ = flushed.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }
}

fn count(lines: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', lines).count() as u64
}

/// tracing writes each event with one call.
impl Write for Outlet {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.send(event.to_vec());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
