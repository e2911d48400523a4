//! The embedded model, tried on toy models and a loopback hub.
#![cfg(feature = "local-model")]
#![allow(clippy::unwrap_used)]

mod download;
mod folders;
mod hub;
mod toy;
mod turns;
