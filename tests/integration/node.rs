//! The chart and the image as pods on a real kubelet, which `tests/run node` starts for these tests.

mod compose;
mod config;
mod families;
mod guide;
mod image;
mod ports;
mod probes;
mod rig;
mod upgrades;
mod workloads;
