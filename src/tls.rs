//! Certificates, and the rustls configurations made from them.

mod client;
mod identity;
mod server;

use std::sync::{Arc, LazyLock};

use rustls::crypto::{CryptoProvider, aws_lc_rs};

pub(crate) use client::Client;
pub(crate) use identity::{Identity, IdentityError};
pub(crate) use server::{Certificate, CertificateStore, server_config};

/// The one crypto provider of the process.
fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));
    PROVIDER.clone()
}
