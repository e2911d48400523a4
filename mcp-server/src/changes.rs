//! Announces changes to the clients that listen.

use mcp_protocol::{
    ErrorObject, ListenParams, Notice, Notification, Object, Response, SubscriptionFilter,
    method::{Acknowledged, PromptsChanged, ResourceUpdated, ResourcesChanged, ToolsChanged},
};
use tokio::sync::broadcast::{self, error::RecvError};

use crate::HandlerError;

/// How far a listener may fall behind before it is told that everything changed.
const BACKLOG: usize = 256;

pub(crate) struct Changes(broadcast::Sender<Notification>);

impl Default for Changes {
    fn default() -> Self {
        Self(broadcast::Sender::new(BACKLOG))
    }
}

impl Changes {
    pub(crate) fn announce(&self, change: Notification) {
        // It fails only when nobody listens.
        _ = self.0.send(change);
    }

    /// Serves `subscriptions/listen` until it is cancelled.
    pub(crate) async fn listen(&self, asked: ListenParams, cx: &mcp_rpc::Context) -> Result<Response, ErrorObject> {
        let notifications = SubscriptionFilter { extra: Default::default(), ..asked.notifications };
        let agreed = ListenParams { notifications, ..Default::default() };
        let mut changes = self.0.subscribe();
        cx.notify(Notification::encode::<Acknowledged>(&agreed).map_err(HandlerError::from)?).await;
        loop {
            let due = match changes.recv().await {
                Ok(change) => vec![change],
                Err(RecvError::Lagged(_)) => everything(&agreed.notifications),
                Err(RecvError::Closed) => return Ok(Response::new()),
            };
            for change in due.into_iter().filter(|change| agreed.notifications.admits(change)) {
                cx.notify(change).await;
            }
        }
    }
}

pub(crate) fn list_changed<N: Notice>() -> Notification {
    Notification::new(N::NAME, Object::new())
}

pub(crate) fn resource_updated(uri: &str) -> Notification {
    Notification::new(ResourceUpdated::NAME, Object::new().with("uri", uri))
}

fn everything(filter: &SubscriptionFilter) -> Vec<Notification> {
    let lists = [list_changed::<ToolsChanged>(), list_changed::<PromptsChanged>(), list_changed::<ResourcesChanged>()];
    lists.into_iter().chain(filter.resource_subscriptions.iter().flatten().map(|uri| resource_updated(uri))).collect()
}
