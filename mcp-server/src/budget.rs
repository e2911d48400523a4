//! Counts the memory of requests, for as long as any span of them lives.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use bytes::Bytes;
use mcp_protocol::ErrorObject;

/// Larger requests leave an eighth of a budget free, so that a few of them cannot lock out all others.
pub(crate) const SMALL_BYTES: usize = 64 << 10;

pub(crate) struct Budget {
    limit: usize,
    /// Where the limit comes from.
    setting: &'static str,
    used: AtomicUsize,
}

/// One request's share of a budget, which it gives back when dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub(crate) fn new(limit: usize, setting: &'static str) -> Arc<Self> {
        Arc::new(Self { limit, setting, used: AtomicUsize::new(0) })
    }

    pub(crate) fn charge(self: &Arc<Self>) -> Charge {
        Charge { budget: self.clone(), bytes: 0 }
    }
}

impl Charge {
    pub(crate) fn add(&mut self, bytes: usize) -> Result<(), ErrorObject> {
        let Budget { limit, setting, used } = &*self.budget;
        self.bytes += bytes;
        let reserved = if self.is_small() { 0 } else { limit / 8 };
        if used.fetch_add(bytes, Ordering::Relaxed) + bytes <= limit - reserved {
            return Ok(());
        }
        let message = format!("There is no room for this request among the {limit} bytes for all ({setting})");
        Err(ErrorObject::new(ErrorObject::OVERLOADED, message))
    }

    pub(crate) fn is_small(&self) -> bool {
        self.bytes <= SMALL_BYTES
    }

    pub(crate) fn release(&mut self) {
        self.budget.used.fetch_sub(std::mem::take(&mut self.bytes), Ordering::Relaxed);
    }

    /// Lasts until the last span of `bytes` is dropped.
    pub(crate) fn attach(self, bytes: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        struct Charged<B> {
            bytes: B,
            _charge: Charge,
        }
        impl<B: AsRef<[u8]>> AsRef<[u8]> for Charged<B> {
            fn as_ref(&self) -> &[u8] {
                self.bytes.as_ref()
            }
        }
        Bytes::from_owner(Charged { bytes, _charge: self })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.release();
    }
}
