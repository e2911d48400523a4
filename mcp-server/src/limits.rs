//! What one peer may make a server hold.

use std::time::Duration;

/// What one connection or session may make a server hold. A refusal names the setting.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The size of one message.
    pub max_message_bytes: usize,
    /// The calls that run at once. Later ones wait their turn.
    pub max_calls: usize,
    /// The memory of the calls that wait.
    pub max_queued_bytes: usize,
    /// The open `subscriptions/listen` requests.
    pub max_listens: usize,
    /// The resources that a legacy client is subscribed to.
    pub max_subscriptions: usize,
    /// How long running calls get to finish once the input has ended or the server is told to stop.
    pub drain_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_message_bytes: mcp_rpc::MAX_MESSAGE_BYTES,
            max_calls: 256,
            max_queued_bytes: 16 << 20,
            max_listens: 64,
            max_subscriptions: 1_000,
            drain_timeout: Duration::from_secs(10),
        }
    }
}
