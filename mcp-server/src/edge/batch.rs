//! JSON-RPC batches, which revision 2025-03-26 alone has.

use std::{
    future::poll_fn,
    task::{self, Poll, Waker},
};

use bytes::Bytes;
use mcp_protocol::{ErrorObject, Malformed, Message};
use mcp_rpc::{Hold, MAX_MESSAGE_BYTES, Outbox};

pub(crate) type Member = Result<Message, Malformed>;

/// The members of a batch; `None` if the bytes are not one.
pub(crate) fn split(bytes: &Bytes) -> Option<Vec<Member>> {
    Some(Message::split_batch(bytes)?.into_iter().map(Message::parse).collect())
}

/// Lets `receive` take each member with an outbox for the batch alone. The answers that arrive there go to `outbox` as
/// one array once all have; the calls' other messages go on at once.
pub(crate) fn run(members: Vec<Member>, outbox: &Outbox, mut receive: impl FnMut(Member, &Outbox)) {
    let (own, mut lines) = (Outbox::default(), Vec::new());
    let mut answers = Answers { outbox: outbox.hold(), all: Vec::new(), bytes: 0 };
    let mut take_ready = |answers: &mut Answers| {
        let more = own.poll_batch(&mut task::Context::from_waker(Waker::noop()), &mut lines);
        answers.take(&lines);
        more
    };
    let held = own.hold();
    for member in members {
        receive(member, &own);
        _ = take_ready(&mut answers);
    }
    drop(held);
    // Sent at once if it is complete, so that a full outbox stops the reading of more batches.
    if take_ready(&mut answers) == Poll::Ready(false) {
        return answers.send();
    }
    tokio::spawn(async move {
        while poll_fn(|cx| own.poll_batch(cx, &mut lines)).await {
            answers.take(&lines);
            answers.outbox.room().await;
        }
        answers.send();
    });
}

struct Answers {
    outbox: Hold,
    all: Vec<Message>,
    bytes: usize,
}

impl Answers {
    fn take(&mut self, lines: &[u8]) {
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            let outcome = match Message::parse(Bytes::copy_from_slice(line)) {
                Ok(other @ (Message::Request(..) | Message::Notification(_))) => {
                    self.outbox.send(&other);
                    continue;
                }
                Ok(_) if self.bytes + line.len() >= MAX_MESSAGE_BYTES => {
                    let message = format!("The answers of one batch may have {MAX_MESSAGE_BYTES} bytes together");
                    Err(Malformed::new(line, ErrorObject::internal(message)))
                }
                outcome => outcome.inspect(|_| self.bytes += line.len()),
            };
            self.all.push(outcome.unwrap_or_else(|unsent| Message::Error(unsent.id, unsent.error)));
        }
    }

    fn send(self) {
        self.outbox.send_batch(&self.all);
    }
}
