//! The few threads that hash passwords, so that no worker waits for one.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use tokio::sync::{Semaphore, oneshot};

/// Checks that may wait or run, over all routes and for one.
const PLACES: usize = 1024;
pub(super) const PLACES_OF_ONE: usize = 128;

type Job = Box<dyn FnOnce() + Send>;

static THREADS: LazyLock<usize> = LazyLock::new(|| {
    thread::available_parallelism().map_or(0, |cores| cores.get() / 2).clamp(2, 4)
});

/// Started by the first check. Each job holds a place, which bounds the queue.
static QUEUE: LazyLock<Sender<Job>> = LazyLock::new(|| {
    let (queue, jobs) = mpsc::channel();
    let jobs = Arc::new(Mutex::new(jobs));
    for _ in 0..*THREADS {
        let jobs = jobs.clone();
        if let Err(error) =
            thread::Builder::new().name("passwords".into()).spawn(move || work(&jobs))
        {
            tracing::error!(%error, "cannot start a thread to check passwords");
        }
    }
    queue
});

fn work(jobs: &Mutex<Receiver<Job>>) {
    let next = || jobs.lock().ok()?.recv().ok();
    while let Some(job) = next() {
        job();
    }
}

/// One route's part of the pool: a part of the queue, and at most half of the threads.
pub(super) struct Share {
    places: Semaphore,
    turns: Arc<Semaphore>,
}

impl Default for Share {
    fn default() -> Self {
        Self { places: Semaphore::new(PLACES_OF_ONE), turns: Semaphore::new(*THREADS / 2).into() }
    }
}

impl Share {
    /// `None` if there is no room.
    pub(super) async fn run(&self, check: impl FnOnce() -> bool + Send + 'static) -> Option<bool> {
        static ALL_PLACES: Semaphore = Semaphore::const_new(PLACES);
        let _own_place = self.places.try_acquire().ok()?;
        let place = ALL_PLACES.try_acquire().ok()?;
        let turn = self.turns.clone().acquire_owned().await.ok()?;
        let (tell, verdict) = oneshot::channel();
        let job = move || {
            // Held by the job, so that a client which hangs up gains no further turn.
            let _held = (place, turn);
            if !tell.is_closed() {
                let _ = tell.send(check());
            }
        };
        QUEUE.send(Box::new(job)).ok()?;
        verdict.await.ok()
    }
}
