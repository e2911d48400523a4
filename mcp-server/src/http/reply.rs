//! HTTP responses: empty, JSON, or a stream of events.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt, stream::BoxStream};
use http_body_util::{Either, Full, StreamBody};
use hyper::{
    StatusCode,
    body::Frame,
    header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue},
};
use mcp_protocol::Message;

use super::Refusal;

/// Proxies close a connection that is silent for long. So a call that takes this long turns to a stream, and a stream
/// that is silent for this long gets a comment.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// The body of an [`Endpoint`](super::Endpoint)'s response.
pub type Body = Either<Full<Bytes>, StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;

pub(super) type Reply = hyper::Response<Body>;

pub(super) fn empty(status: StatusCode) -> Reply {
    let mut reply = Reply::new(Either::Left(Full::default()));
    *reply.status_mut() = status;
    reply
}

pub(super) fn json(status: StatusCode, json: impl Into<Bytes>) -> Reply {
    let mut reply = empty(status).map(|_| Either::Left(Full::new(json.into())));
    reply.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    reply
}

pub(super) fn events(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Reply {
    let kept_alive = futures::stream::unfold(chunks.boxed(), async |mut chunks| {
        let chunk = tokio::time::timeout(KEEP_ALIVE, chunks.next()).await.unwrap_or(Some(Bytes::from_static(b":\n\n")));
        Some((Ok(Frame::data(chunk?)), chunks))
    });
    let mut reply = Reply::new(Either::Right(StreamBody::new(kept_alive.boxed())));
    let headers = reply.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    reply
}

/// The lines of an outbox's batch, each with its line break.
pub(super) fn lines(batch: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', batch).map(move |end| &batch[std::mem::replace(&mut start, end + 1)..=end])
}

/// Appends one of [`lines`] as the data of an event, and ends the event.
pub(super) fn write_event(line: &[u8], out: &mut Vec<u8>) {
    [b"data: ", line, b"\n"].into_iter().for_each(|piece| out.extend_from_slice(piece));
}

impl From<Refusal> for Reply {
    fn from(Refusal { status, headers, id, error }: Refusal) -> Self {
        let mut reply = json(status, Message::Error(id.map(|id| *id), *error).to_vec());
        reply.headers_mut().extend(headers);
        reply
    }
}
