//! `approve`: the tools that `serve` withholds.

use futures::future::join_all;
use mcp_agent::Pins;
use mcp_router::{Folders, Kind, Router, did_you_mean};
use mcp_rpc::Context;

use super::{Failure, terminal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Accept the changes to these tools; with none, only show what has changed
    #[arg(value_name = "TOOL")]
    tools: Vec<String>,
}

pub(super) fn pins() -> Result<Pins, Failure> {
    Ok(Pins::in_folder(Folders::of_user()?.state.join("pins")))
}

pub(super) async fn run(args: Args, router: &Router) -> Result<(), Failure> {
    let (pins, cx) = (pins()?, Context::default());
    let lists = join_all(router.servers().iter().map(|server| server.list(Kind::Tools, &cx))).await;
    lists.iter().filter_map(|list| list.as_ref().err()).for_each(terminal::warn);
    let tools = router.servers().iter().zip(&lists);
    let tools =
        tools.flat_map(|(server, list)| list.iter().flat_map(|list| list.items()).map(move |tool| (server, tool)));
    let names = || tools.clone().map(|(_, tool)| tool.name.as_str());
    if let Some(wrong) = args.tools.iter().find(|wanted| names().all(|name| name != *wanted)) {
        return Err(Failure::usage(format!("there is no tool `{wrong}`{}", did_you_mean(wrong, names()))));
    }

    let chosen = tools.filter(|(_, tool)| args.tools.is_empty() || args.tools.contains(&tool.name));
    let changed: Vec<_> =
        chosen.filter_map(|(server, tool)| Some((server, tool, pins.change(server, tool)?))).collect();
    for (server, tool, difference) in &changed {
        terminal::print(&format!("{}\n{difference}", tool.name))?;
        if !args.tools.is_empty() {
            pins.approve(server, tool)?;
        }
    }
    terminal::note(match (changed.is_empty(), args.tools.is_empty()) {
        (true, _) => "Nothing has changed since it was pinned.",
        (false, true) => "`mcp-agent approve TOOL` accepts a change.",
        (false, false) => "Approved.",
    });
    Ok(())
}
