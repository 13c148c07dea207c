//! Which listeners cannot be told apart on their port.

use super::Protocol;
use crate::k8s::objects::gateway::spec::Listener;
use crate::k8s::objects::{Fault, Reason};

/// Of two listeners of one object that conflict, neither is served.
pub(super) fn among<'a>(
    own: &Listener,
    all: impl IntoIterator<Item = &'a Listener>,
) -> Option<Fault> {
    let is_tls = Protocol::of(own).ok()?.is_tls();
    let mut on_port = all.into_iter().filter(|it| it.port == own.port && it.name != own.name);
    on_port.find_map(|other| {
        let (reason, what) = if Protocol::of(other).ok()?.is_tls() != is_tls {
            (Reason::ProtocolConflict, "another protocol")
        } else if other.hostname == own.hostname {
            (Reason::HostnameConflict, "the same hostname")
        } else {
            return None;
        };
        Some(Fault::new(reason, format!("the listener {} has {what} on this port", other.name)))
    })
}
