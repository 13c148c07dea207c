//! Compresses a body as it passes, and holds nothing back while the backend is silent.

use std::cell::Cell;
use std::io::{self, Write};
use std::mem::take;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;
use flate2::write::GzEncoder;
use http_body::Frame;
use tokio::task::yield_now;

use crate::model::Encoding;
use crate::net::buffers::SMALL;
use crate::telemetry::Reason;
use crate::upstream::Failure;

/// The KiB that one worker's encoders may hold. Each holds its part for as long as its client takes to
/// read. gzip needs the least, so the second half is kept for it.
const ALLOWANCE: u32 = 64 << 10;
/// A window of 256 KiB. A wider one gains little on a page, and costs memory at both ends.
const WINDOW_BITS: u32 = 18;
/// How many bytes an answer may compress before the worker's other connections have their turn.
const TURN: usize = 128 << 10;

type Next = Option<Result<Frame<Bytes>, Failure>>;

/// The KiB that a worker's encoders hold.
#[derive(Default)]
pub(in crate::proxy) struct Encoders(Rc<Cell<u32>>);

struct Loan(Rc<Cell<u32>>, u32);

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.update(|lent| lent - self.1);
    }
}

/// What an encoder holds while its client reads nothing, in KiB, and how much may be lent with it.
fn cost_and_limit(encoding: Encoding) -> (u32, u32) {
    match encoding {
        Encoding::Gzip => (400, ALLOWANCE),
        Encoding::Zstd => (1300, ALLOWANCE / 2),
        Encoding::Brotli => (3000, ALLOWANCE / 2),
    }
}

impl Encoders {
    pub(super) fn has_room_for(&self, encoding: Encoding) -> bool {
        let (cost, limit) = cost_and_limit(encoding);
        self.0.get() + cost <= limit
    }

    /// The levels are those at which more effort stops paying for an answer that is compressed
    /// anew each time. `size` lets zstd fit its tables to a short answer.
    pub(super) fn lend(&self, encoding: Encoding, size: Option<u64>) -> Option<Box<Encoder>> {
        let codec = match encoding {
            Encoding::Gzip => Codec::Gzip(GzEncoder::new(Vec::new(), flate2::Compression::new(4))),
            Encoding::Brotli => Codec::Brotli(
                brotli::CompressorWriter::new(Vec::new(), 4096, 4, WINDOW_BITS).into(),
            ),
            Encoding::Zstd => {
                let mut codec = zstd::Encoder::new(Vec::new(), 3).ok()?;
                codec
                    .window_log(WINDOW_BITS)
                    .and_then(|()| codec.set_pledged_src_size(size))
                    .ok()?;
                Codec::Zstd(codec)
            }
        };
        let (cost, _) = cost_and_limit(encoding);
        self.0.update(|lent| lent + cost);
        let (codec, _loan) = (Some(codec), Loan(self.0.clone(), cost));
        Some(Box::new(Encoder {
            codec,
            trailers: None,
            is_flushed: true,
            in_turn: 0,
            sent: 0,
            _loan,
        }))
    }
}

pub(in crate::proxy) struct Encoder {
    /// `None` once the data has ended.
    codec: Option<Codec>,
    trailers: Option<Frame<Bytes>>,
    is_flushed: bool,
    in_turn: usize,
    /// The compressed bytes so far.
    pub(in crate::proxy) sent: u64,
    _loan: Loan,
}

impl Encoder {
    pub(in crate::proxy) fn is_finished(&self) -> bool {
        self.codec.is_none() && self.trailers.is_none()
    }

    /// The next frame of the compressed body. `source` gives those of the plain one.
    pub(in crate::proxy) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        mut source: impl FnMut(&mut Context<'_>) -> Poll<Next>,
    ) -> Poll<Next> {
        loop {
            let Some(codec) = &mut self.codec else {
                return Poll::Ready(self.trailers.take().map(Ok));
            };
            if self.in_turn >= TURN {
                self.in_turn = 0;
                // Unlike a plain wake, this lets the runtime look at its sockets first.
                let _ = pin!(yield_now()).poll(cx);
                return Poll::Pending;
            }
            let output = match source(cx)?.map(|frame| frame.map(Frame::into_data)) {
                Poll::Pending if self.is_flushed => return Poll::Pending,
                Poll::Pending => {
                    self.is_flushed = true;
                    codec.writer().flush().map(|()| take(codec.output()))
                }
                Poll::Ready(Some(Ok(data))) => {
                    self.is_flushed &= data.is_empty();
                    self.in_turn += data.len();
                    let written = codec.writer().write_all(&data);
                    let output = Some(codec.output()).filter(|output| output.len() >= SMALL);
                    written.map(|()| output.map(take).unwrap_or_default())
                }
                Poll::Ready(end) => {
                    self.trailers = end.and_then(Result::err);
                    self.codec.take().map_or(Ok(Vec::new()), Codec::finish)
                }
            };
            let output = output.map_err(|error| {
                Failure::new(Reason::InvalidResponse, format!("it cannot be compressed: {error}"))
            })?;
            if !output.is_empty() {
                self.sent += output.len() as u64;
                return Poll::Ready(Some(Ok(Frame::data(output.into()))));
            }
        }
    }
}

enum Codec {
    Gzip(GzEncoder<Vec<u8>>),
    Brotli(Box<brotli::CompressorWriter<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl Codec {
    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Gzip(codec) => codec,
            Self::Brotli(codec) => codec,
            Self::Zstd(codec) => codec,
        }
    }

    fn output(&mut self) -> &mut Vec<u8> {
        match self {
            Self::Gzip(codec) => codec.get_mut(),
            Self::Brotli(codec) => codec.get_mut(),
            Self::Zstd(codec) => codec.get_mut(),
        }
    }

    /// Returns the rest of the output.
    fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(codec) => codec.finish(),
            Self::Brotli(codec) => Ok(codec.into_inner()),
            Self::Zstd(codec) => codec.finish(),
        }
    }
}
