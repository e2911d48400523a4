//! Services that wrap another: what turns a router into a gateway.

mod audit;
#[cfg(feature = "metrics")]
mod metrics;
mod observed;
mod reloading;

#[cfg(feature = "metrics")]
pub use self::metrics::Metrics;
pub use self::{
    audit::AuditLog,
    observed::{Call, Observed, Observer, Outcome},
    reloading::Reloading,
};
