//! Opens connections to endpoints.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use rustix::io::Errno;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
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

/// A stream on which a write to a closed peer waits instead of failing.
///
/// A backend may answer an upload early and close. The answer is then waiting to be read, and
/// hyper would throw it away on the write error. The read that follows ends the exchange either way.
pub(super) struct ReadToTheEnd(pub(super) Stream);

fn unless_closed<T>(outcome: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};
    match outcome {
        Poll::Ready(Err(error)) if matches!(error.kind(), BrokenPipe | ConnectionReset) => {
            Poll::Pending
        }
        outcome => outcome,
    }
}

impl AsyncRead for ReadToTheEnd {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buf)
    }
}

impl AsyncWrite for ReadToTheEnd {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        unless_closed(Pin::new(&mut self.0).poll_write(cx, buf))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        unless_closed(Pin::new(&mut self.0).poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
