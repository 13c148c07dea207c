//! The protocols of listeners.

use crate::k8s::objects::gateway::spec::Listener;
use crate::k8s::objects::{Fault, Reason};
use crate::model::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Protocol {
    Http,
    Https,
    /// `TLS` in the mode `Passthrough`.
    Passthrough,
}

impl Protocol {
    pub(super) fn of(listener: &Listener) -> Result<Self, Fault> {
        match (&*listener.protocol, &*listener.tls.mode) {
            ("HTTP", _) => Ok(Self::Http),
            ("HTTPS", _) if listener.tls.frontend_validation.is_some() => {
                let why = "`frontendValidation` is not served: use the Gateway's `tls.frontend`";
                Err(Fault::new(Reason::UnsupportedValue, why))
            }
            ("HTTPS", _) => Ok(Self::Https),
            ("TLS", "Passthrough") => Ok(Self::Passthrough),
            ("TLS", _) => {
                let why = "TLS is served only with `tls.mode: Passthrough`";
                Err(Fault::new(Reason::UnsupportedValue, why))
            }
            (other, _) => {
                let why = format!("{other} is not served: use HTTP, HTTPS or TLS");
                Err(Fault::new(Reason::UnsupportedProtocol, why))
            }
        }
    }

    /// Those that begin with a TLS handshake can share a port, since the server name tells them apart.
    pub(crate) fn is_tls(self) -> bool {
        self != Self::Http
    }

    pub(super) fn route_kinds(self) -> &'static [Kind] {
        match self {
            Self::Http | Self::Https => &[Kind::HttpRoute, Kind::GrpcRoute],
            Self::Passthrough => &[Kind::TlsRoute],
        }
    }
}
