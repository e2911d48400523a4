//! Search mode in the agent: when it begins, and how a script's calls get approved.

use std::sync::Arc;

use async_trait::async_trait;
use mcp_client::Listing;
use mcp_protocol::{
    CallToolResult, Method, Object, ProgressParams, Raw, Request, Response, Tool,
    method::{CallTool, ListTools},
};
use mcp_rpc::{Caller, Context, Error, Service};
use tokio::sync::Mutex;

use super::{Agent, Event, asking::Asker, calls::admit_tool, compact::BYTES_PER_TOKEN};
use crate::{
    message::{Message, text_of},
    model::ToolSpec,
    search::ToolSearch,
};

/// Definitions may take one in this many parts of the context.
const CONTEXT_PARTS: usize = 5;
/// How many tools are chosen for a small model.
const CHOSEN_TOOLS: usize = 8;

/// How an [`Agent`] shows the servers' tools to its model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum ToolMode {
    /// All of them, unless they are more than the model takes or would fill a fifth of its context
    #[default]
    Auto,
    /// As many as the model takes
    All,
    /// Only the tools to search and call them
    Search,
}

impl Agent {
    /// The tools to offer instead of `all`, if those are too much. There is `room` for so many.
    pub(super) async fn instead_of(
        &self,
        all: &[ToolSpec],
        room: usize,
        messages: &[Message],
    ) -> Result<Option<Vec<Tool>>, Error> {
        let capacity = self.model.capacity();
        let size: usize = all.iter().map(ToolSpec::size).sum();
        let fits = all.len() <= room && size / BYTES_PER_TOKEN <= capacity.context_tokens / CONTEXT_PARTS;
        let cx = self.context();
        match self.tool_mode {
            ToolMode::All => Ok(None),
            ToolMode::Auto if fits => Ok(None),
            // A small model cannot chain a search and a call, so the search is made for it.
            ToolMode::Auto if capacity.small => {
                let found =
                    self.index.search(&*self.service, &cx, &last_request(messages), room.min(CHOSEN_TOOLS)).await?;
                Ok(Some(found.iter().filter_map(|tool| tool.decode().ok()).collect()))
            }
            ToolMode::Auto | ToolMode::Search => {
                let layer = ToolSearch::new(self.service.clone(), self.index.clone());
                let tools = Listing::fetch::<ListTools>(&layer, &cx).await?;
                Ok(Some(tools.into_iter().filter_map(|tool| tool.decode().ok()).collect()))
            }
        }
    }
}

fn last_request(messages: &[Message]) -> String {
    let said = |message: &Message| if let Message::User(parts) = message { Some(text_of(parts)) } else { None };
    messages.iter().rev().find_map(said).unwrap_or_default()
}

/// Runs `search_tools` or `run_script`. Only their own results are cut, not those that a script gets.
pub(super) async fn perform(
    asker: &Asker,
    call_id: &str,
    tool: &str,
    arguments: Raw,
    listed: Arc<[Tool]>,
) -> Result<CallToolResult, Error> {
    let agent = &asker.agent;
    let guarded = Guarded { asker: asker.clone(), call_id: call_id.into(), listed, calls: Mutex::new(0.0) };
    let request = Request::new(CallTool::NAME, Object::new().with("name", tool).with("arguments", arguments));
    let result = ToolSearch::new(guarded, agent.index.clone()).call(request, agent.context()).await?;
    Ok(agent.capped.cut(result, &Caller::default()).decode()?)
}

/// The agent's servers, where each call needs the approval that the model's own would.
struct Guarded {
    asker: Asker,
    call_id: String,
    listed: Arc<[Tool]>,
    /// The calls so far. Held during an approval, so that the user sees one at a time and "always" covers the rest.
    calls: Mutex<f64>,
}

#[async_trait]
impl Service for Guarded {
    async fn call(&self, mut request: Request, cx: Context) -> Result<Response, Error> {
        let Self { asker, call_id, listed, calls } = self;
        if !request.is::<CallTool>() {
            return asker.agent.service.call(request, cx).await;
        }
        let mut name = request.params.text("name").unwrap_or_default().into_owned();
        let arguments = request.params.get("arguments").cloned().unwrap_or_default();
        let mut calls = calls.lock().await;
        let server = admit_tool(asker, &mut name, &arguments, listed).await.map_err(Error::Unavailable)?;
        *calls += 1.0;
        let progress = ProgressParams { progress: *calls, message: Some(name.clone()), ..ProgressParams::default() };
        drop(calls);

        asker.events.send(Event::Progress { call_id: call_id.clone(), progress });
        request.params.insert("name", name);
        asker.answering(server).build(asker.agent.service.clone()).send(request).await
    }
}
