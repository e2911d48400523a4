//! Many MCP servers as one service.
