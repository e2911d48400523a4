//! `subscriptions/listen`, which starts no server: each joins the stream once something else has started it.

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt,
    future::{join, join_all},
    stream::FuturesUnordered,
};
use mcp_protocol::{
    ListenParams, Notification, Object, Request, Response, SubscriptionFilter,
    method::{Acknowledged, Listen, ResourceUpdated},
};
use mcp_rpc::{Context, Error, Hop};
use tokio::{
    sync::{broadcast, mpsc},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Router, invalid, resources::claim};
use crate::{
    Kind, Upstream,
    upstream::{Event, Link, listen_to},
};

/// How long the acknowledgement waits for the running servers' own.
const SUBSCRIBE_WAIT: Duration = Duration::from_secs(2);
const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(1);
/// Updates beyond these are dropped while the client is behind.
const MAX_QUEUED_UPDATES: usize = 1024;

impl Router {
    pub(super) async fn listen(&self, request: &Request, cx: &Context) -> Result<Response, Error> {
        let asked: ListenParams = request.params.decode().map_err(|error| invalid(error.to_string()))?;
        let tasks = self.tasks_to_watch(&asked.notifications, cx).await?;
        let filter = SubscriptionFilter { extra: Default::default(), ..asked.notifications }.with_task_ids(tasks);
        let acknowledgement = Notification::encode::<Acknowledged>(&listen_to(filter.clone()))?;
        let mut events = self.0.common.events.subscribe();
        let (sender, mut updates) = mpsc::channel(MAX_QUEUED_UPDATES);
        let uris = filter.resource_subscriptions.as_deref().unwrap_or_default();
        let followed =
            self.servers().iter().filter(|server| !uris.is_empty() && self.screen_resources(server, cx).is_ok());
        let follower = |upstream| Follower {
            router: self,
            upstream,
            uris,
            cx,
            updates: sender.clone(),
            ready: CancellationToken::new(),
        };
        let followers: Vec<_> = followed.map(follower).collect();

        let deliver = async {
            _ = timeout(SUBSCRIBE_WAIT, join_all(followers.iter().map(|follower| follower.ready.cancelled()))).await;
            cx.notify(acknowledgement).await;
            let mut watches: FuturesUnordered<_> = filter.task_ids().map(|id| self.watch_task(id, cx)).collect();
            loop {
                let news = tokio::select! {
                    Some(_) = watches.next() => continue,
                    Some(update) = updates.recv() => vec![update],
                    changes = list_changes(&mut events, cx) => changes,
                };
                for notification in news.into_iter().filter(|news| news.is::<ResourceUpdated>() || filter.admits(news))
                {
                    cx.notify(notification).await;
                }
            }
        };
        self.0.common.closing.run_until_cancelled(join(deliver, join_all(followers.iter().map(Follower::run)))).await;
        Ok(Response::new().with("resultType", "complete"))
    }
}

/// The next list changes that concern the caller, each once.
async fn list_changes(events: &mut broadcast::Receiver<Event>, cx: &Context) -> Vec<Notification> {
    let mut changes = Vec::new();
    let mut next = Some(events.recv().await.ok());
    while let Some(event) = next {
        match event {
            Some(event) if event.caller.as_ref().is_some_and(|caller| **caller != *cx.caller.key()) => {}
            Some(event) => changes.extend(event.changed.map(|kind| (kind, event.path))),
            // Events were lost while the client was behind.
            None => changes.extend(Kind::ALL.map(|kind| (kind, None))),
        }
        next = (!events.is_empty()).then(|| events.try_recv().ok());
    }
    let mut news = Vec::new();
    for (kind, path) in changes {
        let Some(method) = kind.terms().change else { continue };
        let mut change = Notification::new(method, Object::new());
        // Only a listener that passes news on has a use for its path.
        if let Some(path) = path.filter(|_| cx.meta.get(Hop::PATH).is_some()) {
            change.params.edit_meta(|meta| meta.insert(Hop::PATH, path));
        }
        if !news.contains(&change) {
            news.push(change);
        }
    }
    news
}

/// Holds one server's share of a caller's resource subscriptions, through every run of that server.
struct Follower<'a> {
    router: &'a Router,
    upstream: &'a Arc<Upstream>,
    uris: &'a [String],
    cx: &'a Context,
    updates: mpsc::Sender<Notification>,
    /// Fires once the server has acknowledged, or is not going to.
    ready: CancellationToken,
}

impl Follower<'_> {
    async fn run(&self) {
        let mut events = self.router.0.common.events.subscribe();
        loop {
            let link = match self.upstream.config() {
                Some(_) => self.upstream.running(&self.cx.caller),
                None => self.upstream.link(self.cx).await.ok(),
            };
            let subscribed = match link.filter(|link| link.takes_subscriptions()) {
                Some(link) => self.subscribe(&link).await,
                None => false,
            };
            self.ready.cancel();
            if subscribed {
                sleep(RESUBSCRIBE_AFTER).await;
            } else {
                _ = events.recv().await;
            }
        }
    }

    /// Forwards updates until the server's stream ends, and tells whether there was one.
    async fn subscribe(&self, link: &Link) -> bool {
        let mut own = Vec::new();
        for uri in self.uris {
            let takes_any = self.router.servers().len() == 1 || !self.upstream.names.is_prefixed();
            if takes_any || claim(self.upstream, uri, self.cx).await.is_some() {
                own.push(uri.clone());
            }
        }
        let filter =
            (!own.is_empty()).then(|| SubscriptionFilter { resource_subscriptions: Some(own), ..Default::default() });
        let Some(Ok(request)) = filter.map(|filter| Request::encode::<Listen>(&listen_to(filter))) else {
            return false;
        };
        let (ready, updates) = (self.ready.clone(), self.updates.clone());
        let cx = self.upstream.onward(self.cx.clone()).with_sink(move |notification: Notification| {
            ready.cancel();
            if notification.is::<ResourceUpdated>() {
                _ = updates.try_send(notification);
            }
        });
        !matches!(link.service.call(request, cx).await, Err(Error::Rpc(_)))
    }
}
