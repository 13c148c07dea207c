//! Rollouts of Deployments and StatefulSets, against their real controllers and under load.
//! Every replica runs under the chart's RBAC.

mod commands;
mod deployment;
mod examples;
pub mod rig;
mod stateful_set;
