//! Streamable HTTP as 2025-03-26 to 2025-11-25 have it: sessions, a stream on `GET`, and resumption.

mod event_log;
mod sessions;

use std::{future::poll_fn, sync::Arc};

use bytes::Bytes;
use futures::StreamExt;
use hyper::{
    StatusCode,
    header::{HeaderName, HeaderValue},
    http::request::Parts,
};
use mcp_protocol::{Malformed, Message, Version, headers};
use mcp_rpc::{Caller, Outbox};
use sessions::HttpSession;
pub(super) use sessions::Sessions;

use super::{
    Refusal,
    endpoint::State,
    random_id,
    reply::{self, KEEP_ALIVE, Reply},
};
use crate::edge::{Handshake, Incoming, Session, batch, take_other};

static SESSION_ID: HeaderName = HeaderName::from_static(headers::SESSION_ID);

impl State {
    pub(super) async fn begin_session(&self, mut incoming: Incoming) -> Result<Reply, Refusal> {
        let (service, limits) = (self.http.service.clone(), self.http.limits);
        let edge = Session::new(service, Handshake::read(&incoming.request.params)?, &limits);
        // The session's id is a secret, and callers' keys get logged, so an anonymous client gets another name.
        let session = HttpSession::new(edge, &incoming.caller, Caller::connection(&random_id()?), limits);
        incoming.caller = session.caller(&incoming.caller);
        let (id, session_id) = (incoming.id.clone(), random_id()?);
        let outcome = session.edge.clone().answer(incoming).await;
        let header = HeaderValue::try_from(&session_id).ok().filter(|_| outcome.is_ok());
        let mut reply = reply::json(StatusCode::OK, Message::answer(id, outcome).to_vec());
        if let Some(header) = header {
            self.sessions.insert(session_id, session)?;
            reply.headers_mut().insert(&SESSION_ID, header);
        }
        Ok(reply)
    }

    pub(super) async fn answer_in_session(&self, head: &Parts, incoming: Incoming) -> Result<Reply, Refusal> {
        let session = self.session(head, &incoming.caller)?;
        let outbox = incoming.outbox.clone();
        session.start(incoming);
        Ok(respond(session, outbox).await)
    }

    /// A body that is not one request: a notification, an answer, a batch, or nonsense.
    pub(super) async fn post_other(
        &self,
        head: &Parts,
        caller: &Caller,
        message: Result<Message, Malformed>,
        body: &Bytes,
    ) -> Result<Reply, Refusal> {
        let session = self.session(head, caller);
        let Err(Malformed { id, error, is_answer: false }) = message else {
            let session = session?;
            take_other(message, &session.calls, Some(&session.edge));
            return Ok(reply::empty(StatusCode::ACCEPTED));
        };
        let session = session.ok().filter(|session| session.edge.handshake.version == Version::V2025_03_26);
        let Some((session, members)) = session.and_then(|session| Some((session, batch::split(body)?))) else {
            return Err(Refusal::from(error).answering(id));
        };
        let (outbox, mut expects_answers) = (Outbox::default(), false);
        batch::run(members, &outbox, |member, own| {
            expects_answers |= matches!(member, Ok(Message::Request(..)) | Err(Malformed { is_answer: false, .. }));
            let refusal = match member {
                Ok(Message::Request(id, request)) => self
                    .admit(id.clone(), request, caller.clone(), own.clone())
                    .map(|incoming| session.start(incoming))
                    .err()
                    .map(|refusal| (Some(id), *refusal.error)),
                other => take_other(other, &session.calls, Some(&session.edge)),
            };
            refusal.map(|(id, error)| own.send(&Message::Error(id, error)));
        });
        Ok(if expects_answers { respond(session, outbox).await } else { reply::empty(StatusCode::ACCEPTED) })
    }

    /// `GET`: resumes a stream that broke, or opens the one for changes.
    pub(super) fn open_stream(&self, head: &Parts, caller: &Caller) -> Result<Reply, Refusal> {
        let session = self.session(head, caller)?;
        let last_event = head.headers.get(headers::LAST_EVENT_ID).map(|id| id.to_str().unwrap_or_default());
        let (log, after) = match last_event {
            Some(id) => session.streams.find(id)?,
            None => (session.streams.open_for_changes(), None),
        };
        let (for_changes, end) = (log.is_for_changes(), self.end_for(caller));
        if for_changes && after.is_none() {
            session.edge.announce_to(log.outbox.clone(), &session.caller(caller));
        }
        let events = log.read(after, session);
        Ok(if for_changes { reply::events(events.take_until(end)) } else { reply::events(events) })
    }

    /// `DELETE`.
    pub(super) fn end_session(&self, head: &Parts, caller: &Caller) -> Result<Reply, Refusal> {
        self.session(head, caller)?;
        self.sessions.remove(session_id(head)?);
        Ok(reply::empty(StatusCode::OK))
    }

    fn session(&self, head: &Parts, caller: &Caller) -> Result<Arc<HttpSession>, Refusal> {
        let found = self.sessions.get(session_id(head)?, caller);
        found.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "Session not found; send `initialize` again"))
    }
}

fn session_id(head: &Parts) -> Result<&str, Refusal> {
    let message = "The request has neither the `_meta` of 2026-07-28 nor the Mcp-Session-Id that `initialize` gives";
    let id = head.headers.get(&SESSION_ID).ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, message))?;
    Ok(id.to_str().unwrap_or_default())
}

/// Plain JSON, unless something comes before the answer. The call runs on if the connection drops.
async fn respond(session: Arc<HttpSession>, outbox: Outbox) -> Reply {
    /// A client that left before it got an event's id cannot resume, and the call must not wait for it to read.
    struct Unclaimed<'a>(Option<&'a Outbox>);
    impl Drop for Unclaimed<'_> {
        fn drop(&mut self) {
            self.0.inspect(|outbox| outbox.close());
        }
    }
    let (mut first, mut unclaimed) = (Vec::new(), Unclaimed(Some(&outbox)));
    tokio::select! {
        biased;
        _ = poll_fn(|cx| outbox.poll_batch(cx, &mut first)) => {}
        () = async { tokio::time::sleep(KEEP_ALIVE).await } => {}
    }
    unclaimed.0 = None;
    if outbox.is_closed() && outbox.is_empty() && reply::lines(&first).count() == 1 {
        return reply::json(StatusCode::OK, first);
    }
    reply::events(session.streams.open_for_call(outbox.clone(), &first).read(None, session))
}
