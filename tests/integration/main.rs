//! Black-box tests: each one drives the built binary over loopback sockets.
//!
//! They share one test binary, so that it is linked once. Tests that need an outside program are
//! ignored by plain `cargo test`; `tests/run` installs the programs and runs them too.

#![allow(clippy::unwrap_used, unreachable_pub)]

mod support;

mod acme;
mod admin;
mod balancing;
mod chart;
mod check;
mod commands;
mod completions;
mod cookie;
mod demo;
mod dns;
mod experiments;
mod expiry;
mod faults;
mod kubernetes;
mod large_input;
mod layers;
mod limits;
mod links;
mod logs;
mod metrics;
mod monitoring;
mod node;
mod one_host;
mod overrides;
mod page;
mod protocols;
mod released;
mod reload;
mod rollout_commands;
mod rollout_start;
mod rollouts;
mod route_settings;
mod routing;
mod saving;
mod schema;
mod serving;
mod split;
mod splitting;
mod sticky;
mod systemd;
mod tls;
mod trust;
mod unix_sockets;
mod upgrade;
mod watching;
