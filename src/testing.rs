//! Shared by unit tests.

use proptest::test_runner::{Config, RngSeed};

/// Property tests try the same cases on every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x5eed),
        failure_persistence: None,
        ..Config::default()
    }
}
