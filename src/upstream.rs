//! Backends, their endpoints, and the exchange of one request with them.
//!
//! [`Backend`] and its endpoints are shared by all workers and hold only atomics. Connections
//! belong to one worker, in its [`Client`].

mod backend;
mod carrier;
mod client;
mod download;
mod early;
mod endpoint;
mod exchange;
mod failure;
mod http1;
mod pool;
mod relay;
mod socket;
mod upload;

pub(crate) use backend::{Backend, BackendStats};
pub(crate) use client::{Client, Outbound};
pub(crate) use download::Download;
pub(crate) use endpoint::Endpoint;
pub(crate) use failure::{Cause, Failure};
pub(crate) use upload::Upload;

/// The most that hyper buffers for one HTTP/1 connection in one direction.
pub(crate) const BUFFER_LIMIT: usize = 128 << 10;
