//! The MCP service trait, and the duplex connection that clients and servers share.
