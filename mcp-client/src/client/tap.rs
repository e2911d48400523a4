//! Callbacks as sinks.

use std::sync::Arc;

use mcp_protocol::Notification;
use mcp_rpc::{Sink, async_trait};

/// Offers each notification to a callback, and passes on those that it does not take.
pub(super) struct Tap<F> {
    takes: F,
    rest: Option<Arc<dyn Sink>>,
}

impl<F: Fn(&Notification) -> bool + Send + Sync + 'static> Tap<F> {
    pub(super) fn over(rest: Option<Arc<dyn Sink>>, takes: F) -> Option<Arc<dyn Sink>> {
        Some(Arc::new(Self { takes, rest }))
    }
}

#[async_trait]
impl<F: Fn(&Notification) -> bool + Send + Sync + 'static> Sink for Tap<F> {
    fn send(&self, notification: Notification) {
        if let (false, Some(rest)) = ((self.takes)(&notification), &self.rest) {
            rest.send(notification);
        }
    }

    fn has_room(&self) -> bool {
        self.rest.as_ref().is_none_or(|rest| rest.has_room())
    }

    async fn room(&self) {
        if let Some(rest) = &self.rest {
            rest.room().await;
        }
    }
}
