//! The ingress controller.
//!
//! `api` turns the API server's objects into changes, `cluster` works out what follows from them,
//! and `controller` runs the two. Every replica serves; `leader` is what only one of them writes back.

// A module imports only from the groups above its own. `docs/architecture.md` says what each is for.

pub(crate) mod objects;

pub(crate) mod destinations;
pub(crate) mod store;

pub(crate) mod options;

pub(crate) mod translate;

pub(crate) mod api;
mod resolver;

pub(crate) mod workloads;

pub(crate) mod cluster;

pub(crate) mod leader;

mod webhook;

mod controller;
pub(crate) mod nginx_metrics;

pub(crate) use self::controller::Controller;
