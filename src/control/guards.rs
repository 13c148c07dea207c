//! Builds the live state of a route's guards, keeping the old rate limiter and password cache.

use std::sync::Arc;

use crate::guard::Passwords;
use crate::model::{Guards, Name};
use crate::table::{Clients, GuardState};
use crate::upstream::Backend;

pub(super) fn build(
    guards: &Arc<Guards>,
    old: Option<&GuardState>,
    backend: impl FnOnce(&Name) -> Arc<Backend>,
) -> GuardState {
    let passwords = guards.basic_auth.as_ref().and_then(|auth| match old {
        Some(old) if old.guards.basic_auth == guards.basic_auth => old.passwords.clone(),
        _ => {
            let passwords = Passwords::parse(&auth.htpasswd).ok()?;
            Some(Arc::new(passwords.of_namespace(auth.namespace.clone())))
        }
    });
    let clients = guards.client_certificate.as_ref().map(|settings| {
        let same = old.and_then(|old| old.clients.clone()).filter(|old| old.settings == *settings);
        same.unwrap_or_else(|| Clients::new(settings))
    });
    GuardState {
        guards: guards.clone(),
        limiter: old.map(|old| old.limiter.clone()).unwrap_or_default(),
        passwords,
        clients,
        auth_backend: guards.forward_auth.as_ref().and_then(|it| it.backend.as_ref()).map(backend),
    }
}
