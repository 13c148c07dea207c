//! A client's socket, plain or TLS, which notes when the client stops reading.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use super::connection::Connection;
use crate::alarm::Alarm;
use crate::drain::Drain;

/// How long a draining connection must be quiet before it is closed. A client that is about to
/// send gets its answer, with `Connection: close`, instead of a reset.
pub(super) const QUIET_BEFORE_CLOSE: Duration = Duration::from_millis(500);
const LINGER: Duration = Duration::from_secs(2);

pub(super) type Stream = Either<Rewind<TcpStream>, Box<TlsStream<Rewind<TcpStream>>>>;

pub(super) struct Socket {
    stream: Stream,
    pub(super) connection: Rc<Connection>,
}

impl Socket {
    pub(super) fn new(stream: Stream, connection: Rc<Connection>) -> Self {
        Self { stream, connection }
    }

    /// Says goodbye, then reads for a moment: closing with unread input sends a reset, which can
    /// destroy an answer that the client has not read yet.
    pub(super) async fn close(mut self, linger: bool) {
        let _ = timeout(LINGER, async {
            self.stream.shutdown().await?;
            if linger {
                tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await?;
            }
            io::Result::Ok(())
        })
        .await;
    }

    /// Closes with a reset, which even an HTTP/1.0 client cannot take for the end of an answer.
    pub(super) fn reset(self) {
        let tcp = match &self.stream {
            Either::Left(tcp) => tcp,
            Either::Right(tls) => tls.get_ref().0,
        };
        let _ = socket2::SockRef::from(&tcp.stream).set_linger(Some(Duration::ZERO));
    }

    fn note<T>(&self, write: Poll<T>) -> Poll<T> {
        let blocked = &self.connection.write_blocked_since;
        blocked.set(write.is_pending().then(|| blocked.get().unwrap_or_else(Instant::now)));
        write
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, buf);
        self.note(write)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flush = Pin::new(&mut self.stream).poll_flush(cx);
        self.note(flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let shutdown = Pin::new(&mut self.stream).poll_shutdown(cx);
        self.note(shutdown)
    }
}

/// A stream whose first bytes can be looked at, and are then read again.
pub(super) struct Rewind<S> {
    peeked: BytesMut,
    stream: S,
}

impl<S: AsyncRead + Unpin> Rewind<S> {
    pub(super) fn new(stream: S) -> Self {
        Self { peeked: BytesMut::new(), stream }
    }

    pub(super) fn peeked(&self) -> &[u8] {
        &self.peeked
    }

    pub(super) async fn peek_more(&mut self) -> io::Result<()> {
        self.peeked.reserve(2048);
        match self.stream.read_buf(&mut self.peeked).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    /// Waits for the client to say something. False if it leaves, or is silent for too long.
    pub(super) async fn first_bytes(&mut self, patience: Duration, drain: &Drain) -> bool {
        let (since, mut alarm) = (Instant::now(), Alarm::default());
        let mut peek = pin!(self.peek_more());
        poll_fn(|cx| match peek.as_mut().poll(cx) {
            Poll::Ready(outcome) => Poll::Ready(outcome.is_ok()),
            Poll::Pending => {
                let patience = if drain.is_started() { QUIET_BEFORE_CLOSE } else { patience };
                alarm.poll_until(since + patience, cx).map(|()| false)
            }
        })
        .await
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Rewind<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.peeked.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buf);
        }
        let length = self.peeked.len().min(buf.remaining());
        buf.put_slice(&self.peeked[..length]);
        self.peeked.advance(length);
        if self.peeked.is_empty() {
            self.peeked = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Rewind<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
