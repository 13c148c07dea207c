//! What only the commands use: a cluster read from outside, and `splitway check` on manifests.
//!
//! Both run the controller's own translation, so a command and a replica cannot disagree.

pub(crate) mod check;
pub(crate) mod remote;
pub(crate) mod ties;
