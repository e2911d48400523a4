//! Serves a client of 2024-11-05 to 2025-11-25 from a service that speaks only 2026-07-28.

mod handshake;
mod questions;
mod subscriptions;

use std::sync::{Arc, Mutex};

pub(crate) use handshake::Handshake;
use mcp_protocol::{
    ErrorObject, InputRequired, LogLevel, Method, Object, Request, RequestId, ResourceParams, Response,
    legacy::{self, Initialize, Ping, SetLevel, SetLevelParams, Subscribe, Unsubscribe},
    meta,
    method::{Discover, Listen},
};
use mcp_rpc::{Caller, Context, Outbox, Pending, Service, lock};
use subscriptions::Subscriptions;

use super::{Incoming, Outcome, Outlet};
use crate::{Limits, dispatch::decode, handler::contain_panic};

/// A service that never stops asking must not hold a call for ever.
const MAX_ROUNDS: usize = 100;

/// What `initialize` began.
pub(crate) struct Session {
    service: Arc<dyn Service>,
    pub(crate) handshake: Handshake,
    log_level: Mutex<LogLevel>,
    /// Our requests to the client.
    questions: Pending,
    subscriptions: Subscriptions,
}

impl Session {
    pub(crate) fn new(service: Arc<dyn Service>, handshake: Handshake, limits: &Limits) -> Arc<Self> {
        let subscriptions = Subscriptions::new(limits.max_subscriptions);
        Arc::new(Self { service, handshake, log_level: Mutex::default(), questions: Pending::default(), subscriptions })
    }

    pub(crate) async fn answer(self: Arc<Self>, incoming: Incoming) -> Outcome {
        let Incoming { request, caller, .. } = &incoming;
        match &*request.method {
            Initialize::NAME => {
                let discover = Request::new(Discover::NAME, Object::new());
                let found = contain_panic(self.service.call(discover, self.context(caller))).await?;
                return self.handshake.reply(&found);
            }
            Ping::NAME => {}
            SetLevel::NAME => *lock(&self.log_level) = decode::<SetLevelParams>(&request.params)?.level,
            Subscribe::NAME | Unsubscribe::NAME => {
                let ResourceParams { uri, .. } = decode(&request.params)?;
                self.subscriptions.set(uri, request.is::<Subscribe>())?;
                self.subscriptions.renew(&self.service, self.context(caller)).await;
            }
            Discover::NAME | Listen::NAME => return Err(ErrorObject::method_not_found(&request.method)),
            _ => return self.forward(incoming).await,
        }
        Ok(Response::new())
    }

    /// Calls the service, and again with the client's answers for as long as it has questions.
    async fn forward(&self, Incoming { mut request, mut meta, caller, outbox, .. }: Incoming) -> Outcome {
        self.handshake.describe_client(&mut meta);
        meta.insert(meta::LOG_LEVEL, *lock(&self.log_level));
        let (cx, _open) = Outlet::open(outbox.clone(), caller, meta, None);
        for _ in 0..MAX_ROUNDS {
            let outcome = contain_panic(self.service.call(request.clone(), cx.clone())).await;
            let mut result = outcome.map_err(|error| legacy::downgrade_error(&request.method, error.into()))?;
            let Some(asking) = InputRequired::of(&result) else {
                legacy::downgrade_result(&request.method, &mut result, self.handshake.version);
                return Ok(result);
            };
            let asking = asking.map_err(mcp_rpc::Error::from)?;
            let answers = Box::pin(questions::ask_all(&self.questions, &asking, &outbox)).await?;
            asking.resume(&mut request, answers);
        }
        Err(ErrorObject::internal(format!("The call still needs input after {MAX_ROUNDS} rounds")))
    }

    fn context(&self, caller: &Caller) -> Context {
        let mut cx = Context { caller: caller.clone(), ..Default::default() };
        self.handshake.describe_client(&mut cx.meta);
        cx
    }

    /// Sends changes of lists and of subscribed resources to `outbox` from now on.
    pub(crate) fn announce_to(&self, outbox: Outbox, caller: &Caller) {
        self.subscriptions.attach(outbox);
        drop(self.subscriptions.renew(&self.service, self.context(caller)));
    }

    /// Takes the client's answer to one of our questions.
    pub(crate) fn take_answer(&self, id: &RequestId, answer: Outcome) {
        self.questions.finish(id, answer.map_err(Into::into));
    }

    /// The client can no longer answer or listen.
    pub(crate) fn close(&self) {
        self.questions.close(mcp_rpc::Error::Disconnected("The client left before it had answered".into()));
        self.subscriptions.detach();
    }
}
