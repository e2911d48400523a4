//! An agent that answers through MCP servers, as a library and a command line.

mod cap;
pub mod conversation;
#[cfg(feature = "local-model")]
pub mod local;
pub mod message;
pub mod model;
pub mod provider;
pub mod schema;
mod util;

pub use cap::ResultCap;
pub use conversation::Conversation;
pub use model::Model;
