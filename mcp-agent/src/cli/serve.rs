//! `serve`: all servers as one.

use std::sync::Arc;

use mcp_agent::{
    ResultCap,
    search::{Index, ToolSearch},
};
use mcp_rpc::Service;
use mcp_server::cli::ServeArgs;

use super::{Failure, WithServers, servers};

#[derive(clap::Args)]
#[group(id = "gateway")]
pub(super) struct Args {
    /// Which tools are listed
    #[arg(long, value_enum, default_value_t = Mode::All)]
    mode: Mode,

    /// Cut a tool's result that is longer than this, and add the tool `read_result` for the rest
    #[arg(long, value_name = "N")]
    max_result_chars: Option<usize>,

    #[command(flatten)]
    serving: ServeArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mode {
    /// Every server's tools
    All,
    /// Only `search_tools`, `call_tool` and `run_script`, which reach the others
    Search,
}

pub(super) async fn serve(WithServers { args, servers }: WithServers<Args>) -> Result<(), Failure> {
    // A scope is tied to a tool's listed name, so no other name may reach the tool.
    let router = servers::router(servers.config()?).exact_names().build();
    let service = args.present(args.serving.guard(router.clone()).map_err(Failure::usage)?);
    let outcome = args.serving.serve(service).await;
    router.shutdown().await;
    outcome.map_err(Failure::failed)
}

impl Args {
    /// Adds the layers that change what a model sees. Their inner calls pass through all the checks in `service`.
    fn present(&self, service: impl Service) -> Arc<dyn Service> {
        let service: Arc<dyn Service> = match self.mode {
            Mode::All => Arc::new(service),
            Mode::Search => Arc::new(ToolSearch::new(service, Index::from_env())),
        };
        match self.max_result_chars {
            Some(max_chars) => Arc::new(ResultCap::new(service, max_chars)),
            None => service,
        }
    }
}
