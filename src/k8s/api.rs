//! The client of the API server: its connections, its watches, and single requests. Also the listeners
//! on which the cluster calls a replica.

pub(crate) mod connect;
pub(crate) mod listen;
pub(crate) mod object;
pub(crate) mod queue;
pub(crate) mod request;
pub(crate) mod watch;
