//! Ends a WebSocket between two of the backend's frames, as the backend itself would.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A Close frame with the code 1012, "service restart", after which clients connect again.
const CLOSE: [u8; 4] = [0x88, 2, 0x03, 0xf4];
const LONGEST_HEADER: usize = 14;

/// The backend's side of a tunnel. Once it `is_leaving`, reading gives the rest of the present frame
/// and then a Close frame. The client's reply to that goes on to the backend, which then hangs up.
pub(super) struct Backend<'a, S> {
    stream: S,
    is_leaving: &'a Cell<bool>,
    /// `None` for another protocol, which is only ended.
    frames: Option<Frames>,
    /// How much of [`CLOSE`] has been read.
    closed: usize,
}

/// Where a stream of frames stands (RFC 6455, section 5.2).
#[derive(Default)]
struct Frames {
    header: [u8; LONGEST_HEADER],
    header_read: usize,
    payload_left: u64,
}

impl Frames {
    fn is_between(&self) -> bool {
        self.header_read == 0 && self.payload_left == 0
    }

    /// Follows `bytes` to the end of the present frame, and says how many those were.
    fn follow_one(&mut self, bytes: &[u8]) -> usize {
        if self.payload_left > 0 {
            let taken = self.payload_left.min(bytes.len() as u64);
            self.payload_left -= taken;
            return taken as usize;
        }
        let Some(&byte) = bytes.first() else { return 0 };
        self.header[self.header_read] = byte;
        self.header_read += 1;
        let [_, second, extended @ ..] = self.header;
        let length_bytes = match second & 0x7f {
            126 => 2,
            127 => 8,
            _ => 0,
        };
        if self.header_read == 2 + length_bytes + if second & 0x80 == 0 { 0 } else { 4 } {
            let short = if length_bytes == 0 { u64::from(second & 0x7f) } else { 0 };
            let length =
                extended[..length_bytes].iter().fold(short, |sum, it| sum << 8 | u64::from(*it));
            *self = Self { payload_left: length, ..Self::default() };
        }
        1
    }
}

impl<'a, S> Backend<'a, S> {
    pub(super) fn new(stream: S, is_websocket: bool, is_leaving: &'a Cell<bool>) -> Self {
        Self { stream, is_leaving, frames: is_websocket.then(Frames::default), closed: 0 }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Backend<'_, S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, is_leaving, frames, closed } = self.get_mut();
        let (mut stream, is_leaving, start) =
            (Pin::new(stream), is_leaving.get(), buffer.filled().len());
        let Some(frames) = frames else {
            return if is_leaving { Poll::Ready(Ok(())) } else { stream.poll_read(cx, buffer) };
        };
        if is_leaving && frames.is_between() {
            let rest = &CLOSE[*closed..][..buffer.remaining().min(CLOSE.len() - *closed)];
            *closed += rest.len();
            buffer.put_slice(rest);
            // What the backend says after that is dropped, until it hangs up.
            while rest.is_empty() {
                ready!(stream.as_mut().poll_read(cx, buffer))?;
                if buffer.filled().len() == start {
                    break;
                }
                buffer.set_filled(start);
            }
            return Poll::Ready(Ok(()));
        }
        ready!(stream.poll_read(cx, buffer))?;
        let mut end = start;
        while end < buffer.filled().len() && !(is_leaving && frames.is_between()) {
            end += frames.follow_one(&buffer.filled()[end..]);
        }
        buffer.set_filled(end);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Backend<'_, S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn wherever_it_leaves_the_close_frame_follows_a_whole_frame() {
        let frames = [
            vec![0x81, 2, b'h', b'i'],
            vec![0x89, 0],
            [&[0x82, 126, 0, 130][..], &[7; 130]].concat(),
            [&[0x82, 127, 0, 0, 0, 0, 0, 0, 0, 3][..], &[0x88; 3]].concat(),
            vec![0x81, 0x81, 1, 2, 3, 4, 5],
        ];
        let all = frames.concat();
        for cut in 0..=all.len() {
            let is_leaving = Cell::new(false);
            let (mut backend, mut read) = (Backend::new(&all[..], true, &is_leaving), vec![0; cut]);
            backend.read_exact(&mut read).await.unwrap();
            is_leaving.set(true);
            backend.read_to_end(&mut read).await.unwrap();
            let mut ends = (0..=frames.len()).map(|count| frames[..count].concat());
            let whole = ends.find(|whole| whole.len() >= cut).unwrap();
            assert_eq!(read, [&whole[..], &CLOSE].concat(), "at {cut}");
        }
    }
}
