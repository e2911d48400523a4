//! An agent that answers through MCP servers, as a library and a command line.

#[cfg(feature = "local-model")]
pub mod local;
pub mod message;
pub mod model;

pub use model::Model;
