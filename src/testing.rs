//! Shared by unit tests.

mod dice;

use proptest::test_runner::{Config, RngSeed};

pub(crate) use self::dice::Dice;

/// Property tests try the same cases on every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x5eed),
        failure_persistence: None,
        ..Config::default()
    }
}
