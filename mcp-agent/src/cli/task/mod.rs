//! `call --detach`, and `task`, which follows it up.

mod keeper;
mod notes;

use mcp_client::{Client, Started};
use mcp_protocol::{Object, Raw, Response, tasks::Task};
use mcp_router::{Builder, Route, Router, config::Transport};

pub(super) use self::keeper::{is_keeper, keep};
use self::notes::Noted;
use super::{
    Failure, WithServers,
    attendant::attend,
    call::{self, Output},
    terminal,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show where a task stands, and its result if it has one
    Get(WithServers<Args>),
    /// Wait for a task, and print its result
    Wait(WithServers<Args>),
    /// Stop a task
    Cancel(WithServers<Args>),
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// What `call --detach` printed
    id: String,
    #[command(flatten)]
    output: Output,
}

impl Command {
    pub(super) async fn run(self) -> Result<(), Failure> {
        match self {
            Self::Get(command) => command.run(Builder::unwatched, get).await,
            Self::Wait(command) => command.run(Builder::unwatched, wait).await,
            Self::Cancel(command) => command.run(Builder::unwatched, cancel).await,
        }
    }
}

/// Calls a tool, and prints the id if that makes a task. Any other result is given back.
pub(super) async fn detach(
    router: &Router,
    tool: &Route,
    arguments: Raw,
    output: &Output,
) -> Result<Option<Response>, Failure> {
    let config = router.servers().iter().find(|server| server.name() == tool.server).and_then(|server| server.config());
    let begun = match config.map(|config| &config.transport) {
        Some(Transport::Local(_)) => keeper::hand_over(router, arguments).await?,
        _ => begin(&Client::new(router.clone()), &tool.name, arguments).await?,
    };
    match begun {
        Begun::Task(id) if output.json => terminal::print_json(&Object::new().with("taskId", id))?,
        Begun::Task(id) => terminal::print(&id)?,
        Begun::Done(result) => {
            terminal::note(format_args!("{} did not run as a task, so this is its result", tool.name));
            return Ok(Some(result));
        }
    }
    Ok(None)
}

#[derive(serde::Serialize, serde::Deserialize)]
enum Begun {
    Task(String),
    Done(Response),
}

async fn begin(client: &Client, tool: &str, arguments: Raw) -> Result<Begun, mcp_rpc::Error> {
    Ok(match client.start_tool(tool, arguments).await? {
        Started::Task(task) => Begun::Task(task.id().into()),
        Started::Done(result) => Begun::Done(Object::encode(&result)?),
    })
}

fn client(router: &Router) -> Client {
    Client::new(Noted(router.clone()))
}

async fn get(Args { id, output }: Args, router: &Router) -> Result<(), Failure> {
    let task = client(router).task(id).get().await?;
    if output.json {
        return Ok(terminal::print_json(&task)?);
    }
    let Task { status, status_message, result, .. } = task;
    let words = Raw::encode(&status)?.as_text().map(String::from).into_iter().chain(status_message);
    terminal::print(&words.collect::<Vec<_>>().join(": "))?;
    result.map_or(Ok(()), |result| call::show(&result, "task", &output))
}

async fn wait(Args { id, output }: Args, router: &Router) -> Result<(), Failure> {
    let server = id.split_once(':').map_or("of this task", |(server, _)| server);
    let result = attend(Noted(router.clone()), server, async |client| client.task(&*id).wait().await).await?;
    call::show(&Object::encode(&result)?, "task", &output)
}

async fn cancel(Args { id, .. }: Args, router: &Router) -> Result<(), Failure> {
    Ok(client(router).task(id).cancel().await?)
}
