//! Keeps the counts of experiments, in the state directory or in the cluster.

use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::task::spawn_local;

use crate::control::SharedControl;
use crate::control::experiments::{Keeper, Store};
use crate::telemetry::Outlet;

pub(super) struct Counting {
    flush: Box<dyn Fn() -> LocalBoxFuture<'static, ()>>,
}

impl Counting {
    /// Returns once the stored counts have been read, so that a process that is ready shows them.
    pub(super) async fn start(
        store: impl Store + 'static,
        control: SharedControl,
        standard_output: &Outlet,
    ) -> Self {
        let keeper = Rc::new(Keeper::new(store, control, standard_output.clone()));
        keeper.flush().await;
        let running = keeper.clone();
        spawn_local(async move { running.run().await });
        let flush = move || {
            let keeper = keeper.clone();
            async move { keeper.flush().await }.boxed_local()
        };
        Self { flush: Box::new(flush) }
    }

    /// Stores what the requests so far have added.
    pub(super) async fn flush(&self) {
        (self.flush)().await;
    }
}
