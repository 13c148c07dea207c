use std::sync::Arc;

use crate::guard::{Limiter, Passwords};
use crate::model::{ClientCertificate, Guards};
use crate::tls::Authority;
use crate::upstream::Backend;

/// A route's guards, ready for requests.
#[derive(Debug)]
pub(crate) struct GuardState {
    pub(crate) guards: Arc<Guards>,
    /// It outlives every change of the route.
    pub(crate) limiter: Arc<Limiter>,
    pub(crate) passwords: Option<Arc<Passwords>>,
    pub(crate) clients: Option<Arc<Clients>>,
    pub(crate) auth_backend: Option<Arc<Backend>>,
}

/// The client certificates that a route takes.
#[derive(Debug)]
pub(crate) struct Clients {
    pub(crate) settings: ClientCertificate,
    /// `None` if it could not be read, and then no request passes.
    pub(crate) authority: Option<Authority>,
}

impl Clients {
    pub(crate) fn new(settings: &ClientCertificate) -> Arc<Self> {
        Arc::new(Self { authority: Authority::new(&settings.pem).ok(), settings: settings.clone() })
    }
}
