//! A task's id is wrapped with its server, so that any router with the same config can follow it up.

use std::time::Duration;

use futures::future::join_all;
use mcp_protocol::{
    ErrorObject, Method, Notice, Notification, Object, RESULT_TYPE, Request, Response, SubscriptionFilter,
    tasks::{CancelTask, GetTask, TASK_ID, Task, TaskChanged},
};
use mcp_rpc::{Context, Error};
use tokio::time::sleep;

use super::{Router, required, start_and_forward};
use crate::Upstream;

/// The least pause between two looks at a task that a client is subscribed to.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

impl Router {
    pub(super) async fn call_task(&self, mut request: Request, cx: Context) -> Result<Response, Error> {
        let _cancelling = request.is::<CancelTask>().then(|| self.0.cancellations.token());
        let id = required(&request.params, TASK_ID)?.into_owned();
        let owner = self.servers().iter().find_map(|upstream| Some((upstream, upstream.names.unwrap_id(&id)?)));
        let (upstream, own_id) = owner.ok_or_else(ErrorObject::task_not_found)?;
        request.params.insert(TASK_ID, own_id);
        start_and_forward(upstream, request, cx).await
    }

    async fn get_task(&self, id: &str, cx: &Context) -> Result<Response, Error> {
        let cx = Context { sink: None, ..cx.clone() };
        self.call_task(Request::new(GetTask::NAME, Object::new().with(TASK_ID, id)), cx).await
    }

    /// The tasks that a subscription names and that their servers know.
    pub(super) async fn tasks_to_watch(&self, asked: &SubscriptionFilter, cx: &Context) -> Result<Vec<String>, Error> {
        let named = asked.checked_task_ids(&cx.capabilities())?;
        let found = join_all(named.into_iter().map(async |id| self.get_task(id, cx).await.ok().map(|_| id.to_owned())));
        Ok(found.await.into_iter().flatten().collect())
    }

    /// Notifies the client of a task's changes. It polls, since servers need not announce them and may restart.
    pub(super) async fn watch_task(&self, id: &str, cx: &Context) -> Option<()> {
        let mut told = None;
        loop {
            let mut found = match self.get_task(id, cx).await {
                Ok(found) => found,
                Err(Error::Rpc(error)) if error.code == ErrorObject::INVALID_PARAMS => return None,
                Err(_) => {
                    sleep(POLL_INTERVAL * 4).await;
                    continue;
                }
            };
            let Task { status, status_message, last_updated_at, poll_interval_ms, .. } = found.decode().ok()?;
            let standing = Some((status, status_message, last_updated_at));
            if standing != told {
                found.remove(RESULT_TYPE);
                cx.notify(Notification::new(TaskChanged::NAME, found)).await;
                told = standing;
            }
            if status.is_final() {
                return Some(());
            }
            sleep(Duration::from_millis(poll_interval_ms.unwrap_or(0)).max(POLL_INTERVAL)).await;
        }
    }
}

pub(super) fn wrap_id(upstream: &Upstream, response: &mut Response) {
    if let Some(id) = response.text(TASK_ID).map(|id| upstream.names.wrap_id(&id)) {
        response.insert(TASK_ID, id);
    }
}
