//! Opens connections to endpoints.

use std::io;
use std::mem::MaybeUninit;

use rustix::io::Errno;
use socket2::SockRef;
use tokio::net::TcpStream;

use super::{Cause, Endpoint, Failure};

pub(super) type Stream = TcpStream;

pub(super) async fn connect(endpoint: &Endpoint) -> Result<Stream, Failure> {
    let stream = TcpStream::connect(endpoint.address).await.map_err(|error| {
        let cause = match Errno::from_io_error(&error) {
            Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) => {
                Cause::OutOfResources
            }
            _ => Cause::ConnectFailed,
        };
        Failure::caused_by(cause, &error)
    })?;
    stream.set_nodelay(true).map_err(|error| Failure::caused_by(Cause::ConnectFailed, &error))?;
    Ok(stream)
}

/// Whether the endpoint has neither closed nor sent anything. It costs a system call.
pub(super) fn is_quiet(stream: &Stream) -> bool {
    let peeked = SockRef::from(stream).peek(&mut [MaybeUninit::uninit()]);
    peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}
