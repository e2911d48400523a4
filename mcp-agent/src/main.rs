//! The `mcp-agent` command line.

fn main() {}
