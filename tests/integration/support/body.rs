use bytes::Bytes;
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use tokio::sync::mpsc;

use super::within;

pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Body = UnsyncBoxBody<Bytes, Error>;

pub fn full(data: impl Into<Bytes>) -> Body {
    Full::new(data.into()).map_err(Error::from).boxed_unsync()
}

/// A body of unknown length, which ends when its feed is dropped.
pub fn channel() -> (Feed, Body) {
    let (sender, mut frames) = mpsc::unbounded_channel();
    let stream = futures_util::stream::poll_fn(move |context| frames.poll_recv(context));
    (Feed(sender), StreamBody::new(stream).boxed_unsync())
}

pub struct Feed(mpsc::UnboundedSender<Result<Frame<Bytes>, Error>>);

impl Feed {
    pub fn send(&self, data: impl Into<Bytes>) {
        self.0.send(Ok(Frame::data(data.into()))).expect("the body was dropped");
    }
}

/// The next data of a body, or `None` at its end.
pub async fn next_chunk(body: &mut Incoming) -> Option<Bytes> {
    while let Some(frame) = within("a part of the body", body.frame()).await {
        match frame.unwrap().into_data() {
            Ok(data) if !data.is_empty() => return Some(data),
            _ => {}
        }
    }
    None
}
