//! The rollouts of a process without a cluster, kept in its state directory.
//!
//! The process that holds the directory's lock judges them. Any other routes as the files say, and
//! takes over when it can.

mod directory;
pub(crate) mod socket;
mod store;

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::UnixListener;
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use self::store::Store;
use crate::control::{SharedControl, pilot};
use crate::table::Live;

/// Between looks at the directory.
const POLL: Duration = Duration::from_secs(1);

pub(crate) struct Rollouts {
    store: Store,
    live: Arc<Live>,
}

impl Rollouts {
    /// Tells `control` what is stored, which it must know before any route. It writes nothing.
    pub(crate) async fn load(state_dir: PathBuf, control: SharedControl, live: Arc<Live>) -> Self {
        let store = Store::new(state_dir, control, live.clone());
        store.catch_up().await;
        Self { store, live }
    }

    /// Call it once the routes are set. When it returns, the socket listens if it can and should.
    pub(crate) async fn start(self, reloaded: Rc<Notify>) {
        let mut socket = self.claim().await;
        spawn_local(async move {
            loop {
                if self.store.may_judge() {
                    tokio::select! {
                        () = pilot::fly(&self.store, &self.store.control) => {}
                        () = self.tend(socket) => {}
                    }
                } else if self.is_needed() {
                    let _ = timeout(POLL, reloaded.notified()).await;
                } else {
                    reloaded.notified().await;
                }
                socket = self.claim().await;
            }
        });
    }

    fn is_needed(&self) -> bool {
        self.store.control.borrow().has_rollouts()
    }

    async fn claim(&self) -> Option<UnixListener> {
        if !self.is_needed() {
            self.store.report(&self.store.directory, None);
            return None;
        }
        self.store.claim().await;
        self.store.is_ours().then(|| self.listen())?
    }

    /// Rollouts are judged even where the file system has no sockets.
    fn listen(&self) -> Option<UnixListener> {
        let socket = socket::bind(&self.store.directory);
        let problem = socket.as_ref().err().map(|error| {
            format!("cannot listen here, so `splitway rollout` cannot give orders: {error}")
        });
        self.store.report(&self.socket_file(), problem);
        socket.ok()
    }

    /// Keeps the lock and the socket, or tries for them, for as long as this process may judge.
    async fn tend(&self, mut socket: Option<UnixListener>) {
        let Self { store, live } = self;
        while store.may_judge() {
            let hold = async {
                loop {
                    sleep(POLL).await;
                    store.catch_up().await;
                    if !store.is_ours() {
                        break;
                    }
                }
            };
            match &socket {
                Some(socket) => tokio::select! {
                    _ = socket::serve(socket, &store.control, live) => {}
                    () = hold => {}
                },
                None => hold.await,
            }
            socket = self.claim().await;
        }
    }

    fn socket_file(&self) -> PathBuf {
        self.store.directory.join(socket::FILE)
    }
}

impl Drop for Rollouts {
    fn drop(&mut self) {
        if self.store.is_ours() {
            let _ = fs::remove_file(self.socket_file());
        }
    }
}
