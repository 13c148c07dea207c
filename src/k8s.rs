//! The ingress controller.
//!
//! `watch` turns the API's objects into changes, `cluster` works out what follows from them, and
//! `controller` runs the two. Every replica serves; `leader` is what only one of them writes back.

mod cluster;
mod connect;
mod controller;
mod destinations;
mod gateway;
mod leader;
pub(crate) mod nginx_metrics;
mod objects;
mod options;
mod peers;
mod remote;
mod request;
pub(crate) mod review;
mod secrets;
mod series;
mod steering;
mod store;
mod translate;
mod watch;
mod workloads;

pub(crate) use self::options::{GatewayOptions, Options, Scope};

pub(crate) use self::controller::Controller;
pub(crate) use self::destinations::Allowed;
pub(crate) use self::leader::pod_name;
pub(crate) use self::objects::Key;
pub(crate) use self::remote::{Reading, Remote, Survey};
