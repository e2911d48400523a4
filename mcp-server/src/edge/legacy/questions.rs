//! Puts the questions of an `input_required` result to a legacy client, as requests of the server's own.

use std::time::Duration;

use mcp_protocol::{ErrorObject, InputRequired, Message, Notice, Notification, Object, Request, method::Cancelled};
use mcp_rpc::{Outbox, Pending, PendingCall};

/// As long as sealed state lasts by default.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// Asks one at a time, since hosts show one dialog at a time.
pub(super) async fn ask_all(pending: &Pending, asking: &InputRequired, outbox: &Outbox) -> Result<Object, ErrorObject> {
    let mut answers = Object::new();
    for (key, question) in asking.input_requests.iter().flatten() {
        let answer = ask(pending, question.clone(), outbox).await;
        let failed = |error| ErrorObject::internal(format!("The client did not answer {}: {error}", question.method));
        answers.insert_owned(key.as_str(), answer.map_err(failed)?.into());
    }
    Ok(answers)
}

async fn ask(pending: &Pending, mut question: Request, outbox: &Outbox) -> Result<Object, mcp_rpc::Error> {
    let mut asked = Asked { call: pending.start(())?, outbox };
    if question.params.text("mode").as_deref() == Some("url") && question.params.get("elicitationId").is_none() {
        question.params.insert("elicitationId", asked.call.id().to_string());
    }
    if !outbox.send(&Message::Request(asked.call.id(), question)) {
        return Err(mcp_rpc::Error::Unavailable("it has stopped reading".into()));
    }
    tokio::time::timeout(ANSWER_TIMEOUT, &mut asked.call).await.map_err(|_| mcp_rpc::Error::Timeout(ANSWER_TIMEOUT))?
}

/// Withdraws a question whose call has ended, so that the client can close its dialog.
struct Asked<'a> {
    call: PendingCall<'a>,
    outbox: &'a Outbox,
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        if !self.call.is_answered() {
            let params = Object::new().with("requestId", self.call.id());
            self.outbox.send(&Message::Notification(Notification::new(Cancelled::NAME, params)));
        }
    }
}
