//! One server's tasks in the store. A task that is not final is in one queue: its tool's, or that of the leases.

use mcp_protocol::ErrorObject;
use mcp_rpc::Caller;

use super::{
    TaskLimits,
    record::{Call, Record, State},
};
use crate::store::{self, Entry, Place, Store, StoreError, Write, Written};

pub(super) struct Ledger {
    store: Store,
    /// Starts every key, so that different servers can share a store.
    server: String,
    pub(super) limits: TaskLimits,
}

impl Ledger {
    pub(super) fn new(store: Store, server: &str, limits: TaskLimits) -> Self {
        Self { store, server: server.into(), limits }
    }

    fn key(&self, kind: &str, name: &str) -> String {
        format!("{}:{kind}:{name}", self.server)
    }

    /// Stores a new task, and gives its id.
    pub(super) async fn create(&self, record: &Record, call: &Call) -> Result<String, ErrorObject> {
        let (id, ttl, max_queued) = (store::random_id()?, Some(self.limits.ttl), self.limits.max_queued);
        self.store.put(Write { ttl, ..Write::json(self.key("call", &id), call)? }).await?;
        let queue = self.key("waiting", &record.tool);
        let place = Some(Place { queue, due_in: Some(<_>::default()), capacity: Some(max_queued) });
        let written = self.store.put(Write { ttl, place, ..Write::json(self.key("task", &id), record)? }).await;
        // With a random key, a conflict is that of a repeated write with itself.
        if let Ok(Written::Done | Written::Conflict) = written {
            return Ok(id);
        }
        // A write that failed may yet have been stored. Without its call, the task cannot run.
        let withdrawn = self.store.delete(&self.key("call", &id)).await;
        Err(match written {
            Ok(_) => {
                let why = format!("{max_queued} tasks of `{}` are waiting already (max_queued)", record.tool);
                ErrorObject::new(ErrorObject::OVERLOADED, why)
            }
            Err(error) if withdrawn.is_ok() => error.into(),
            Err(error) => ErrorObject::internal(format!("The task may or may not have been stored: {error}")),
        })
    }

    async fn read(&self, id: &str) -> Result<Option<Entry<Record>>, StoreError> {
        if store::is_random_id(id) { self.store.read(&self.key("task", id)).await } else { Ok(None) }
    }

    /// A task, if it is the caller's.
    pub(super) async fn find(&self, id: &str, caller: &Caller) -> Result<Option<Record>, StoreError> {
        Ok(self.read(id).await?.map(|entry| entry.value).filter(|record| record.belongs_to(caller)))
    }

    pub(super) async fn call(&self, id: &str) -> Result<Option<Call>, StoreError> {
        Ok(self.store.read(&self.key("call", id)).await?.map(|entry| entry.value))
    }

    /// The tasks of a tool that can run, oldest first.
    pub(super) async fn ready(&self, tool: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.due(&self.key("waiting", tool), limit).await
    }

    /// The tasks whose lease has run out.
    pub(super) async fn lapsed(&self, limit: usize) -> Result<Vec<String>, StoreError> {
        self.due(&self.key("leases", ""), limit).await
    }

    async fn due(&self, queue: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        let keys = self.store.due(queue, limit).await?;
        Ok(keys.iter().filter_map(|key| key.rsplit(':').next()).map(str::to_owned).collect())
    }

    /// Edits a task, afresh whenever another writer came first. `edit` declines by giving `None`. To write a running
    /// task is to renew its lease.
    pub(super) async fn change<T>(
        &self,
        id: &str,
        edit: impl Fn(&mut Entry<Record>) -> Option<T>,
    ) -> Result<Option<T>, StoreError> {
        loop {
            let Some(mut entry) = self.read(id).await? else { return Ok(None) };
            let Some(outcome) = edit(&mut entry) else { return Ok(None) };
            let write = Write::json(self.key("task", id), &entry.value)?;
            let write = Write { replaces: entry.version, place: self.place(&entry.value), ..write };
            if self.store.put(write).await? == Written::Done {
                if entry.value.is_final() {
                    // It expires with the task in any case.
                    _ = self.store.delete(&self.key("call", id)).await;
                }
                return Ok(Some(outcome));
            }
        }
    }

    fn place(&self, record: &Record) -> Option<Place> {
        let (queue, due_in) = match record.state() {
            // It has had its turn before.
            State::Queued => (self.key("waiting", &record.tool), None),
            // It counts towards the queue's bound, and expires before it is due.
            State::Asking(_) => (self.key("waiting", &record.tool), Some(record.time_left() + self.limits.lease)),
            State::Running { .. } => (self.key("leases", ""), Some(self.limits.lease)),
            State::Completed(_) | State::Failed(_) | State::Cancelled => return None,
        };
        Some(Place { queue, due_in, capacity: None })
    }
}
