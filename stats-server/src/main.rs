//! Serves the statistics tools as the command line says.

use std::process::ExitCode;

use clap::Parser;
use mcp_server::cli::ServeArgs;

#[derive(Parser)]
#[command(version, about, long_about = None)]
struct Cli {
    #[command(flatten)]
    serving: ServeArgs,
}

fn main() -> ExitCode {
    if let Err(error) = Cli::parse().serving.run(stats_server::server()) {
        eprintln!("stats-server: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
