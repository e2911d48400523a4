//! A 2026-07-28 request. Its call lives in the response, so that a dropped connection cancels it.

use std::{future::poll_fn, task::Poll};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use hyper::{StatusCode, header::HeaderName, http::request::Parts};
use mcp_protocol::{
    ErrorObject, Message, RequestId, Version, headers, meta,
    method::{CallTool, Listen},
};
use mcp_rpc::Outbox;

use super::{
    Refusal,
    endpoint::{PROTOCOL_VERSION, State},
    reply::{self, KEEP_ALIVE, Reply},
};
use crate::edge::{Incoming, Outcome, end_of_listen};

static METHOD: HeaderName = HeaderName::from_static(headers::METHOD);
static NAME: HeaderName = HeaderName::from_static(headers::NAME);

impl State {
    pub(super) async fn answer_stateless(&self, head: &Parts, incoming: Incoming) -> Result<Reply, Refusal> {
        check_headers(head, &incoming)?;
        if incoming.request.is::<CallTool>() {
            self.param_headers.check(&*self.http.service, &head.headers, &incoming).await?;
        }
        let (id, outbox, service) = (incoming.id.clone(), incoming.outbox.clone(), self.http.service.clone());
        if incoming.request.is::<Listen>() {
            let (end, graceful) = (self.end_for(&incoming.caller), end_of_listen(&id));
            let listening = async move {
                tokio::select! {
                    outcome = incoming.answer(&*service) => outcome,
                    () = end => Ok(graceful),
                }
            };
            return Ok(Box::pin(respond(id, outbox, listening.boxed())).await);
        }
        Ok(respond(id, outbox, async move { incoming.answer(&*service).await }.boxed()).await)
    }
}

/// Plain JSON, unless something comes before the answer.
async fn respond(id: RequestId, outbox: Outbox, mut call: futures::future::BoxFuture<'static, Outcome>) -> Reply {
    let mut first = Vec::new();
    let outcome = tokio::select! {
        biased;
        outcome = &mut call => Some(outcome),
        _ = poll_fn(|cx| outbox.poll_batch(cx, &mut first)) => None,
        () = async { tokio::time::sleep(KEEP_ALIVE).await } => None,
    };
    let rest = match outcome {
        Some(outcome) if outbox.is_empty() => {
            return reply::json(status_of(&outcome), Message::answer(id, outcome).to_vec());
        }
        Some(outcome) => std::future::ready(outcome).boxed(),
        None => call,
    };
    let hold = outbox.hold();
    let mut answering = rest.map(move |outcome| hold.send_last(&Message::answer(id, outcome))).fuse();
    let later = stream::poll_fn(move |cx| {
        let (mut batch, _) = (Vec::new(), answering.poll_unpin(cx));
        Poll::Ready(std::task::ready!(outbox.poll_batch(cx, &mut batch)).then_some(batch))
    });
    reply::events(stream::iter([first]).chain(later).map(|batch| {
        let mut events = Vec::new();
        reply::lines(&batch).for_each(|line| reply::write_event(line, &mut events));
        Bytes::from(events)
    }))
}

fn status_of(outcome: &Outcome) -> StatusCode {
    match outcome {
        Err(error) if error.code == ErrorObject::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
        Err(error) if error.is_modern() => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

/// A proxy may have routed by the headers, so they must say what the body says.
fn check_headers(head: &Parts, incoming: &Incoming) -> Result<(), ErrorObject> {
    match incoming.meta.text(meta::PROTOCOL_VERSION) {
        Some(date) => expect(&head.headers, &PROTOCOL_VERSION, Some(&date))?,
        None => {
            let date = head.headers.get(&PROTOCOL_VERSION).and_then(|date| date.to_str().ok()).unwrap_or_default();
            date.parse::<Version>().map_err(|_| ErrorObject::unsupported_version(date))?;
        }
    }
    incoming.check_meta()?;
    expect(&head.headers, &METHOD, Some(&incoming.request.method))?;
    headers::name_of(&incoming.request).map_or(Ok(()), |name| expect(&head.headers, &NAME, Some(&name)))
}

/// Checks that a header is there once and says `value`, or that it is absent.
pub(super) fn expect(
    fields: &hyper::HeaderMap,
    name: impl hyper::header::AsHeaderName + std::fmt::Display + Copy,
    value: Option<&str>,
) -> Result<(), ErrorObject> {
    let mut given = fields.get_all(name).into_iter().map(|value| headers::decode(value.as_bytes()));
    let problem = match (given.next(), given.next(), value) {
        (None, _, None) => return Ok(()),
        (Some(Some(given)), None, Some(value)) if given == value => return Ok(()),
        (None, ..) => "is missing",
        (_, Some(_), _) => "is repeated",
        (Some(None), ..) => "is malformed",
        _ => "does not match the body",
    };
    Err(ErrorObject::new(ErrorObject::HEADER_MISMATCH, format!("Header mismatch: {name} {problem}")))
}
