//! The calls in flight on one connection or session: their limit, their queue, and their cancellation.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, RwLock},
    task::{self, Poll, Waker},
};

use mcp_protocol::{ErrorObject, Message, Raw, RequestId, method::Listen};
use mcp_rpc::{Hold, lock};
use tokio::{
    sync::{Notify, Semaphore},
    task::AbortHandle,
};

use super::{Incoming, Outcome, end_of_listen};
use crate::Limits;

/// What a waiting call costs beside its parameters: its task and its bookkeeping.
const WAITING_CALL_BYTES: usize = 4 << 10;
/// What each member of its parameters and `_meta` costs beside its text.
const MEMBER_BYTES: usize = 64;

pub(crate) struct Calls {
    limits: Limits,
    turns: Semaphore,
    table: Mutex<Table>,
    /// Read while a call has begun but is not yet in the table, where a cancellation on another thread would miss it.
    starting: RwLock<()>,
    on_idle: Notify,
}

#[derive(Default)]
struct Table {
    running: HashMap<RequestId, Running>,
    listens: usize,
    queued_bytes: usize,
}

struct Running {
    task: AbortHandle,
    outbox: Hold,
    is_listen: bool,
    queued_bytes: usize,
}

impl Calls {
    pub(crate) fn new(limits: Limits) -> Arc<Self> {
        let turns = Semaphore::new(limits.max_calls.min(Semaphore::MAX_PERMITS));
        Arc::new(Self { limits, turns, table: Mutex::default(), starting: RwLock::default(), on_idle: Notify::new() })
    }

    /// Runs `answer` on the request and sends its outcome. Never waits, so that the reader still sees cancellations.
    /// The caller must hold the outbox meanwhile.
    pub(crate) fn start<F>(self: &Arc<Self>, incoming: Incoming, answer: impl FnOnce(Incoming) -> F)
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let (id, outbox, is_listen) = (incoming.id.clone(), incoming.outbox.clone(), incoming.request.is::<Listen>());
        let turn = self.turns.try_acquire().ok().filter(|_| !is_listen);
        let must_wait = turn.is_none() && !is_listen;
        let queued_bytes = if must_wait { waiting_bytes(&incoming) } else { 0 };
        if let Err(refusal) = self.admit(&id, is_listen, queued_bytes) {
            outbox.send(&Message::Error(Some(id), refusal));
            return;
        }
        let _starting = self.starting.read();
        let mut call = Box::pin(answer(incoming));
        // Most calls finish without waiting, and need no task.
        if !must_wait && let Poll::Ready(outcome) = call.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
            outbox.send(&Message::answer(id, outcome));
            return;
        }
        let mut turn = Turn { calls: self.clone(), held: turn.map(|permit| permit.forget()).is_some() };
        let (task_id, task_outbox) = (id.clone(), outbox.clone());
        // Locked first, so that the task finds its own entry however soon it runs.
        let mut table = lock(&self.table);
        let task = tokio::spawn(async move {
            if must_wait {
                turn.wait(&task_id).await;
            }
            let outcome = call.await;
            task_outbox.room().await;
            turn.calls.end(&task_id, Some(outcome));
        });
        table.listens += usize::from(is_listen);
        table.queued_bytes += queued_bytes;
        table.running.insert(id, Running { task: task.abort_handle(), outbox: outbox.hold(), is_listen, queued_bytes });
    }

    fn admit(&self, id: &RequestId, is_listen: bool, queued_bytes: usize) -> Result<(), ErrorObject> {
        let Limits { max_calls, max_queued_bytes, max_listens, .. } = self.limits;
        let table = lock(&self.table);
        let overload = if table.running.contains_key(id) {
            return Err(ErrorObject::invalid_request(format!("A request with the id {id} is still running")));
        } else if is_listen && table.listens >= max_listens {
            format!("There are {max_listens} subscriptions already (max_listens)")
        } else if queued_bytes > 0 && table.queued_bytes >= max_queued_bytes {
            format!("{max_calls} calls are running, and {max_queued_bytes} bytes of others wait (max_queued_bytes)")
        } else {
            return Ok(());
        };
        Err(ErrorObject::new(ErrorObject::OVERLOADED, overload))
    }

    /// Stops a call and sends `outcome`; a call that the client cancelled gets none.
    pub(crate) fn end(&self, id: &RequestId, outcome: Option<Outcome>) {
        if outcome.is_none() {
            drop(self.starting.write());
        }
        let mut table = lock(&self.table);
        let Some(call) = table.running.remove(id) else { return };
        table.listens -= usize::from(call.is_listen);
        table.queued_bytes -= call.queued_bytes;
        // Sent under the lock, so that whoever finds the table empty also finds every answer queued.
        if let Some(outcome) = outcome {
            call.outbox.send_last(&Message::answer(id.clone(), outcome));
        }
        if table.running.is_empty() {
            self.on_idle.notify_waiters();
        }
        drop(table);
        call.task.abort();
    }

    /// Whether another call would have to wait.
    pub(crate) fn is_full(&self) -> bool {
        self.turns.available_permits() == 0
    }

    pub(crate) fn is_idle(&self) -> bool {
        lock(&self.table).running.is_empty()
    }

    /// Ends subscriptions in good order, and gives the other calls time to finish.
    pub(crate) async fn drain(&self) {
        for id in self.ids(|call| call.is_listen) {
            self.end(&id, Some(Ok(end_of_listen(&id))));
        }
        let idle = self.on_idle.notified();
        if !self.is_idle() {
            _ = tokio::time::timeout(self.limits.drain_timeout, idle).await;
        }
        self.stop();
    }

    /// Ends every call at once.
    pub(crate) fn stop(&self) {
        for id in self.ids(|_| true) {
            self.end(&id, Some(Err(ErrorObject::internal("The server stopped serving before the call had finished"))));
        }
    }

    fn ids(&self, chosen: fn(&Running) -> bool) -> Vec<RequestId> {
        lock(&self.table).running.iter().filter(|(_, call)| chosen(call)).map(|(id, _)| id.clone()).collect()
    }
}

fn waiting_bytes(incoming @ Incoming { id, request, meta, .. }: &Incoming) -> usize {
    let members = request.params.iter().len() + meta.iter().len();
    let envelope = Raw::from(id.clone()).as_str().len() + request.method.len();
    WAITING_CALL_BYTES + members * MEMBER_BYTES + envelope + incoming.size()
}

/// A place among the running calls that a task can own.
struct Turn {
    calls: Arc<Calls>,
    held: bool,
}

impl Turn {
    async fn wait(&mut self, id: &RequestId) {
        self.held = self.calls.turns.acquire().await.map(|permit| permit.forget()).is_ok();
        let mut table = lock(&self.calls.table);
        table.queued_bytes -= table.running.get_mut(id).map_or(0, |call| std::mem::take(&mut call.queued_bytes));
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.calls.turns.add_permits(self.held.into());
    }
}
