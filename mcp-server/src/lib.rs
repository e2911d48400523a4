//! Serve MCP tools, resources and prompts over stdio, HTTP and WebSocket.
