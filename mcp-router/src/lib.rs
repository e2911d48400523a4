#![doc = include_str!("../README.md")]

mod cache;
mod catalog;
pub mod config;
mod connect;
mod digest;
mod files;
mod names;
#[cfg(feature = "oauth")]
mod oauth;
mod router;
mod upstream;

pub use cache::forget_catalog;
pub use catalog::{Catalog, Item, Kind};
pub use config::{Config, ServerConfig};
pub use files::Folders;
pub use names::{did_you_mean, is_provider_safe};
pub use router::{Builder, Route, Router};
pub use upstream::{Status, Upstream};
