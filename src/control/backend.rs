use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use tokio::task::{AbortHandle, spawn_local};

use crate::model::{HealthCheck, Name};
use crate::upstream::{Backend, Transport, health};

static PLAIN: LazyLock<Arc<Transport>> = LazyLock::new(Arc::default);

/// A backend, with what only the control thread needs to know of it.
pub(super) struct Managed {
    pub(super) backend: Arc<Backend>,
    transport: Arc<Transport>,
    checker: Option<Box<Checker>>,
}

struct Checker {
    check: HealthCheck,
    task: AbortHandle,
}

impl Managed {
    pub(super) fn new(name: Name) -> Self {
        Self { backend: Arc::new(Backend::new(name)), transport: PLAIN.clone(), checker: None }
    }

    pub(super) fn set_transport(&mut self, transport: Transport) {
        if *self.transport != transport {
            self.transport = Arc::new(transport);
        }
    }

    pub(super) fn set_endpoints(&self, addresses: &[SocketAddr]) {
        self.backend.set_endpoints(addresses, &self.transport);
    }

    pub(super) fn set_health_check(&mut self, check: Option<&HealthCheck>) {
        if self.checker.as_ref().map(|checker| &checker.check) == check {
            return;
        }
        self.checker = check.map(|check| {
            let task =
                spawn_local(health::watch(self.backend.clone(), check.clone())).abort_handle();
            Box::new(Checker { check: check.clone(), task })
        });
        if check.is_none() {
            self.backend.endpoints().iter().for_each(|endpoint| endpoint.set_fails_check(false));
        }
    }
}

impl Drop for Checker {
    fn drop(&mut self) {
        self.task.abort();
    }
}
