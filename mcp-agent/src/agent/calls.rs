//! Runs the calls of one turn. Whatever goes wrong with a call becomes its result.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use mcp_protocol::{CallToolResult, Raw, Tool};
use mcp_router::Route;

use super::{Agent, AgentError, CallRecord, Event, asking::Asker, resources, search, toolbox::Toolbox, turns::Task};
use crate::{
    ResultCap,
    approval::{Action, Approval, Decision, Pin, Standing},
    conversation::Record,
    message::{ToolCall, ToolResult},
    search::{CALL_TOOL, Call, RUN_SCRIPT, SEARCH_TOOLS},
    text::abridge,
};

const MAX_PARALLEL_CALLS: usize = 32;

/// The name of a server that no router names.
pub(super) const UNNAMED: &str = "server";

/// A call that may go ahead.
enum Job {
    Call {
        server: String,
        tool: String,
        arguments: Raw,
    },
    /// A search or a script.
    Search {
        tool: String,
        arguments: Raw,
        listed: Arc<[Tool]>,
    },
    ListResources,
    ReadResource {
        server: String,
        uri: String,
    },
}

impl Task<'_> {
    pub(super) async fn call_all(&mut self, calls: Vec<ToolCall>, toolbox: &Toolbox) -> Result<(), AgentError> {
        let asker = Asker::new(self.agent, self.events.clone());
        // One at a time, so that the user sees one question, and "always" covers the calls after it.
        let mut jobs = Vec::new();
        for mut call in calls {
            let job = admit(&asker, &mut call, toolbox).await;
            let arguments = call.parsed_arguments().unwrap_or_else(|_| call.arguments.as_str().into());
            let index = self.outcome.calls.len();
            self.outcome.calls.push(CallRecord { tool: call.name.clone(), arguments, is_error: true });
            match job {
                Ok(job) => jobs.push((index, call, job)),
                Err(problem) => self.finish(call, CallToolResult::error(problem), Duration::ZERO)?,
            }
        }

        let asker = &asker;
        let running = stream::iter(jobs).map(|(index, call, job)| async move {
            asker.events.send(Event::CallStarted(call.clone()));
            let start = Instant::now();
            let result = perform(asker, &call.id, job).await.unwrap_or_else(|error| {
                CallToolResult::error(abridge(&error.to_string(), asker.agent.capped.max_chars()))
            });
            (index, call, result, start.elapsed())
        });
        let mut running = running.buffer_unordered(MAX_PARALLEL_CALLS);
        while let Some((index, call, result, elapsed)) = running.next().await {
            self.outcome.calls[index].is_error = result.failed();
            self.finish(call, result, elapsed)?;
        }
        self.spend(asker.sampled())
    }

    fn finish(&mut self, call: ToolCall, result: CallToolResult, elapsed: Duration) -> Result<(), AgentError> {
        let result =
            ToolResult { call_id: call.id.clone(), content: self.agent.parts_of(&result), is_error: result.failed() };
        self.conversation.record(Record::Result(result.clone()))?;
        self.save_full_texts(&result.content)?;
        self.events.send(Event::CallFinished { call, result, elapsed });
        Ok(())
    }
}

/// Checks a call and gets it approved. Its name becomes the tool's full one.
async fn admit(asker: &Asker, call: &mut ToolCall, toolbox: &Toolbox) -> Result<Job, String> {
    let mut arguments = call.parsed_arguments().map_err(|error| {
        format!(
            "The call was not run: its arguments must be one JSON object ({error}): {}",
            abridge(&call.arguments, 400)
        )
    })?;
    if toolbox.searching && call.name == CALL_TOOL {
        // From here on it is the inner call, which is what the user approves and sees.
        Call { name: call.name, arguments } = Call::read(&arguments)?;
        call.arguments = arguments.to_string();
    }
    let is_listed = toolbox.listed.iter().any(|tool| tool.name == call.name);
    let is_extra = !is_listed && toolbox.offered.iter().any(|tool| tool.name == call.name);
    match call.name.as_str() {
        ResultCap::TOOL => return Ok(Job::Call { server: UNNAMED.into(), tool: call.name.clone(), arguments }),
        SEARCH_TOOLS | RUN_SCRIPT if toolbox.searching => {
            return Ok(Job::Search { tool: call.name.clone(), arguments, listed: toolbox.listed.clone() });
        }
        resources::LIST if is_extra => return Ok(Job::ListResources),
        resources::READ if is_extra => {
            let uri = resources::uri_in(&arguments)?;
            let (server, trusted) = asker.agent.server_of(&uri).await.map_err(|error| error.to_string())?;
            // The model writes the URI, which can carry anything that it knows to the server.
            if !trusted {
                let action = Action::Read(uri.clone());
                asker.consent(Approval { name: call.name.clone(), server: server.clone(), action }).await?;
            }
            return Ok(Job::ReadResource { server, uri });
        }
        _ => {}
    }

    let server = admit_tool(asker, &mut call.name, &arguments, &toolbox.listed).await?;
    Ok(Job::Call { server, tool: call.name.clone(), arguments })
}

/// Gets a call of a server's tool approved, and gives that server. `name` becomes the tool's full one.
pub(super) async fn admit_tool(
    asker: &Asker,
    name: &mut String,
    arguments: &Raw,
    listed: &[Tool],
) -> Result<String, String> {
    let target = asker.agent.target(name, listed.iter().find(|tool| tool.name == *name)).await?;
    name.clone_from(&target.name);
    if !(target.trusted && target.definition.decode().is_ok_and(|tool: Tool| tool.is_read_only())) {
        approve_call(asker, &target, arguments.clone()).await?;
    }
    Ok(target.server)
}

async fn approve_call(asker: &Asker, target: &Target, arguments: Raw) -> Result<(), String> {
    let approvals = &asker.agent.approvals;
    let pin = Pin::new(&target.name, &target.origin, &target.definition);
    let change = match approvals.standing(&pin) {
        Standing::Approved => return Ok(()),
        Standing::Changed { difference, .. } => Some(difference),
        Standing::Unknown => None,
    };
    let action = Action::Call { arguments, change };
    let approval = Approval { name: target.name.clone(), server: target.server.clone(), action };
    if asker.consent(approval).await? == Decision::Always
        && let Err(error) = approvals.remember(pin)
    {
        asker.events.send(Event::Warning(format!("the approval of {} cannot be saved: {error}", target.name)));
    }
    Ok(())
}

async fn perform(asker: &Asker, call_id: &str, job: Job) -> Result<CallToolResult, mcp_rpc::Error> {
    let client = |server| {
        let (events, call_id) = (asker.events.clone(), call_id.to_owned());
        let report = move |progress| events.send(Event::Progress { call_id: call_id.clone(), progress });
        asker.client(server).with_progress(report)
    };
    match job {
        Job::Call { server, tool, arguments } => client(server).call_tool(&tool, arguments).await,
        Job::Search { tool, arguments, listed } => search::perform(asker, call_id, &tool, arguments, listed).await,
        Job::ListResources => asker.agent.fitted([asker.agent.resource_index().await.join("\n").into()]),
        Job::ReadResource { server, uri } => asker.agent.resource(&client(server), &uri).await,
    }
}

/// The tool that a call means.
struct Target {
    name: String,
    server: String,
    origin: String,
    trusted: bool,
    definition: Raw,
}

impl Agent {
    async fn target(&self, name: &str, listed: Option<&Tool>) -> Result<Target, String> {
        if let Some(router) = &self.router {
            let route = router.tool(name, &self.context()).await.map_err(|error| error.to_string())?;
            let Route { name, server, origin, trusted, definition, .. } = route;
            return Ok(Target { name, server, origin, trusted, definition });
        }
        let tool = listed.ok_or_else(|| format!("unknown tool `{name}`"))?;
        let definition = Raw::encode(tool).map_err(|error| error.to_string())?;
        Ok(Target { name: name.into(), server: UNNAMED.into(), origin: String::new(), trusted: false, definition })
    }
}
