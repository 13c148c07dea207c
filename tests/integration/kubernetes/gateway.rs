//! What the Gateway API's conformance suite leaves out. Every replica runs under the chart's RBAC.

mod backend_tls;
mod boundaries;
mod changes;
mod client_certificates;
mod filters;
mod installation;
mod listener_sets;
mod listeners;
mod passthrough;
mod rollouts;
pub(super) mod site;
mod splits;
mod status;
