//! The `mcp-agent` command line.

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
