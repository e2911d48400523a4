//! Search mode: a few tools that stand for any number, so that a model reads only the definitions that it needs.

mod catalog;
mod index;
mod layer;
#[cfg(feature = "local-model")]
mod meaning;
mod tools;
mod words;

pub(crate) use self::tools::{CALL_TOOL, Call, RUN_SCRIPT, SEARCH_TOOLS};
pub use self::{index::Index, layer::ToolSearch};
#[cfg(feature = "script")]
pub use crate::script::ScriptLimits;
