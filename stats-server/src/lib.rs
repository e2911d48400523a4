//! An MCP server for descriptive statistics.
