//! The real machine and judge on synthetic traffic, in virtual seconds. With `--nocapture` these
//! print the figures of `docs/judge.md`.

mod catalogue;
mod faults;
mod innocence;
mod outages;
mod proxy;
mod runs;
mod world;
