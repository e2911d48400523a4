//! JSON-RPC batches, which revision 2025-03-26 alone has.

use std::future::poll_fn;

use bytes::Bytes;
use mcp_protocol::{Malformed, Message};
use mcp_rpc::Outbox;

/// A larger array is answered as any other that is not a request.
const MAX_MEMBERS: usize = 1_000;

pub(crate) type Member = Result<Message, Malformed>;

/// The members of a batch; `None` if the bytes are not one.
pub(crate) fn split(bytes: &Bytes) -> Option<Vec<Member>> {
    let members = Message::split_batch(bytes).filter(|members| (1..=MAX_MEMBERS).contains(&members.len()))?;
    Some(members.into_iter().map(Message::parse).collect())
}

/// Lets `receive` take each member with an outbox for the batch alone. The answers that arrive there go to `outbox` as
/// one array once all have; the calls' other messages go on at once.
pub(crate) fn run(members: Vec<Member>, outbox: &Outbox, mut receive: impl FnMut(Member, &Outbox)) {
    let (own, outbox) = (Outbox::default(), outbox.hold());
    let held = own.hold();
    members.into_iter().for_each(|member| receive(member, &own));
    drop(held);
    tokio::spawn(async move {
        let (mut lines, mut answers) = (Vec::new(), Vec::new());
        while poll_fn(|cx| own.poll_batch(cx, &mut lines)).await {
            for line in lines.split_inclusive(|&byte| byte == b'\n') {
                match Message::parse(Bytes::copy_from_slice(line)) {
                    Ok(answer @ (Message::Result(..) | Message::Error(..))) => answers.push(answer),
                    Ok(other) => drop(outbox.send(&other)),
                    Err(_) => {}
                }
            }
            outbox.room().await;
        }
        outbox.send_batch(&answers);
    });
}
