//! Keeps callers' tasks apart in front of a service that cannot: to a gateway's servers, all its callers are one.

use std::{sync::Arc, time::Duration};

use mcp_protocol::{
    ErrorObject, ListenParams, Method, Object, Request, Response,
    method::{CallTool, Listen},
    tasks::{CancelTask, TASK_ID, Task, is_about_a_task},
};
use mcp_rpc::{Context, Error, Service, async_trait};
use serde_json::json;

use crate::{
    dispatch::decode,
    store::{Store, StoreError, Write},
};

/// A server may lengthen a task's life, or set no end to it.
const KEEP_AT_LEAST: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub(crate) struct Owners {
    service: Arc<dyn Service>,
    store: Result<Store, StoreError>,
}

impl Owners {
    pub(crate) fn new(service: Arc<dyn Service>, store: Option<Store>) -> Self {
        Self { service, store: store.map_or_else(|| super::database("task-owners").map(Store::sqlite), Ok) }
    }

    async fn owns(&self, cx: &Context, id: &str) -> Result<bool, ErrorObject> {
        Ok(self.store.clone()?.get(&key(cx, id)).await?.is_some())
    }

    async fn note(&self, task: Task, cx: Context) -> Result<(), Error> {
        let ttl = Duration::from_millis(task.ttl_ms.unwrap_or(0)).max(KEEP_AT_LEAST);
        let write = Write { key: key(&cx, &task.task_id), ttl: Some(ttl), ..Write::default() };
        let Err(error) = async { self.store.clone()?.put(write).await }.await else { return Ok(()) };
        // Nobody could fetch its result.
        _ = self.service.call(Request::new(CancelTask::NAME, Object::new().with(TASK_ID, task.task_id)), cx).await;
        Err(ErrorObject::internal(format!("The task had begun and was cancelled, because {error}")).into())
    }

    async fn screen(&self, request: &mut Request, cx: &Context) -> Result<(), Error> {
        if !request.is::<Listen>() {
            cx.capabilities().require_tasks()?;
            let owns = self.owns(cx, &request.params.text(TASK_ID).unwrap_or_default()).await?;
            return Ok(owns.then_some(()).ok_or_else(ErrorObject::task_not_found)?);
        }
        let (ListenParams { notifications, .. }, mut own) = (decode(&request.params)?, Vec::new());
        for id in notifications.checked_task_ids(&cx.capabilities())? {
            own.extend(self.owns(cx, id).await?.then(|| id.to_owned()));
        }
        request.params.insert("notifications", json!(notifications.with_task_ids(own)));
        Ok(())
    }
}

fn key(cx: &Context, id: &str) -> String {
    format!("owner:{}", json!([super::record::owner(&cx.caller), id]))
}

#[async_trait]
impl Service for Owners {
    async fn call(&self, mut request: Request, cx: Context) -> Result<Response, Error> {
        if is_about_a_task(&request) || request.is::<Listen>() {
            self.screen(&mut request, &cx).await?;
        }
        if !request.is::<CallTool>() {
            return self.service.call(request, cx).await;
        }
        let result = self.service.call(request, cx.clone()).await?;
        if let Some(task) = Task::of(&result) {
            self.note(task?, cx).await?;
        }
        Ok(result)
    }
}
