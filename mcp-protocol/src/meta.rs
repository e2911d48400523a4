//! The keys of `_meta` that the protocol reserves.

/// On a request: its revision.
pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// On a request: the client's [`Implementation`](crate::Implementation).
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
/// On a request: the [`ClientCapabilities`](crate::ClientCapabilities).
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// On a request: the lowest [`LogLevel`](crate::LogLevel) that the client wants to hear of.
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// On a request: asks for progress, which carries the same token.
pub const PROGRESS_TOKEN: &str = "progressToken";
/// On a result: the server's [`Implementation`](crate::Implementation).
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
/// On the notifications and the result of `subscriptions/listen`: that request's id.
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
