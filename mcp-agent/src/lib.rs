//! An agent that answers through MCP servers, as a library and a command line.
