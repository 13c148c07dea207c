//! Sockets and pipes, as both sides of the proxy use them.

mod pipe;
mod tcp;

pub(crate) use pipe::Pipe;
pub(crate) use tcp::Tcp;
