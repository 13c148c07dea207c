//! Where the configuration comes from. Each source follows something outside the process, on the
//! control thread, and tells `control` what it finds.

pub(crate) mod acme;
mod disk;
pub(crate) mod external;
pub(crate) mod file;
pub(crate) mod rollouts;
