//! The body of an answer to a client.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::experiments::take_reports;
use super::record::Record;
use crate::upstream::{Download, Failure};

pub(super) struct AnswerBody {
    pub(super) content: Content,
    pub(super) record: Record,
    /// How long the client may leave a frame unread.
    pub(super) stall: Duration,
}

pub(super) enum Content {
    Backend(Download),
    Own(Bytes),
}

impl Drop for AnswerBody {
    fn drop(&mut self) {
        if let Content::Backend(download) = &self.content
            && self.record.recorder.is_watching()
        {
            self.record.body_ended(download);
        }
    }
}

impl Body for AnswerBody {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let this = self.get_mut();
        if this.record.connection.unsent.is_full() {
            // The socket wakes the task when it has sent that.
            return Poll::Pending;
        }
        if let Some(Poll::Ready(last)) = this.record.stream.as_mut().map(|it| it.poll_end(cx)) {
            (this.content, this.record.stream) = (Content::Own(Bytes::new()), None);
            return Poll::Ready(last.map(Ok));
        }
        let mut next = match &mut this.content {
            Content::Backend(download) => {
                let splicer = this.record.connection.splicer.as_ref();
                match splicer.map(|splicer| splicer.poll_frame(cx, download)) {
                    None | Some(Poll::Ready(None)) => Pin::new(download).poll_frame(cx),
                    Some(spliced) => spliced,
                }
            }
            Content::Own(text) if text.is_empty() => Poll::Ready(None),
            Content::Own(text) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(text))))),
        };
        match &mut next {
            Poll::Ready(Some(Ok(frame))) => {
                if let Some(data) = frame.data_mut() {
                    this.record.stream.iter_mut().for_each(|stream| stream.pass(data));
                    this.record.recorder.body_passed(data);
                }
                let length = frame.data_ref().map_or(0, Bytes::len);
                this.record.bytes += length as u64;
                if this.record.connection.framing.is_some() && !this.is_end_stream() {
                    this.record.connection.unsent.add(length);
                }
                if let Some(trailers) = frame.trailers_mut() {
                    this.record.recorder.read_grpc_status(trailers);
                    if let Some((reports, visit)) =
                        take_reports(trailers).zip(this.record.visit.as_ref())
                    {
                        visit.report(&this.record, &reports);
                    }
                }
            }
            Poll::Ready(Some(Err(failure))) => this.record.failed(failure.reason, Some(failure)),
            Poll::Pending if this.record.recorder.is_timing_body() => {
                if let Content::Backend(download) = &this.content {
                    this.record.body_waited(cx, download);
                }
            }
            _ => {}
        }
        next
    }

    fn is_end_stream(&self) -> bool {
        match &self.content {
            Content::Backend(download) => download.is_end_stream(),
            Content::Own(text) => text.is_empty(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            Content::Backend(download) => download.size_hint(),
            Content::Own(text) => SizeHint::with_exact(text.len() as u64),
        }
    }
}
