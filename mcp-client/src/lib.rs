//! An MCP client for servers of every revision, over stdio, HTTP and WebSocket.
