//! A task's id is wrapped with its server, so that any router with the same config can follow it up.

use mcp_protocol::{Request, Response};
use mcp_rpc::{Context, Error};

use super::{Router, invalid, required, start_and_forward};
use crate::Upstream;

const TASK_ID: &str = "taskId";

impl Router {
    pub(super) async fn call_task(&self, mut request: Request, cx: Context) -> Result<Response, Error> {
        let id = required(&request.params, TASK_ID)?.into_owned();
        let owner = self.servers().iter().find_map(|upstream| Some((upstream, upstream.names.unwrap_id(&id)?)));
        let (upstream, own_id) = owner.ok_or_else(|| invalid(format!("Unknown task `{id}`")))?;
        request.params.insert(TASK_ID, own_id);
        start_and_forward(upstream, request, cx).await
    }
}

pub(super) fn wrap_id(upstream: &Upstream, response: &mut Response) {
    if let Some(id) = response.text(TASK_ID).map(|id| upstream.names.wrap_id(&id)) {
        response.insert(TASK_ID, id);
    }
}
