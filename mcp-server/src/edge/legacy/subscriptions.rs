//! A legacy client hears of list changes unasked, and subscribes to resources one by one. One `subscriptions/listen`
//! on the service stands for all of that.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use mcp_protocol::{
    ErrorObject, ListenParams, Message, Notification, Request, SubscriptionFilter, meta,
    method::{Acknowledged, Listen},
};
use mcp_rpc::{Context, Outbox, Service, Sink, async_trait, lock};
use tokio::{sync::oneshot, task::JoinSet};

const MAX_URI_BYTES: usize = 8 << 10;

pub(super) struct Subscriptions {
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    uris: BTreeSet<String>,
    outbox: Option<Outbox>,
    /// Dropping it ends the listening.
    listener: Option<JoinSet<()>>,
}

impl Subscriptions {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, state: Mutex::default() }
    }

    pub(super) fn set(&self, uri: String, subscribed: bool) -> Result<(), ErrorObject> {
        let uris = &mut lock(&self.state).uris;
        if !subscribed {
            uris.remove(&uri);
        } else if uri.len() > MAX_URI_BYTES {
            return Err(ErrorObject::invalid_params(format!("The URI is longer than {MAX_URI_BYTES} bytes")));
        } else if uris.len() >= self.limit && !uris.contains(&uri) {
            let message = format!("There are {} subscriptions already (max_subscriptions)", self.limit);
            return Err(ErrorObject::new(ErrorObject::OVERLOADED, message));
        } else {
            uris.insert(uri);
        }
        Ok(())
    }

    pub(super) fn attach(&self, outbox: Outbox) {
        lock(&self.state).outbox = Some(outbox);
    }

    pub(super) fn detach(&self) {
        let mut state = lock(&self.state);
        (state.outbox, state.listener) = (None, None);
    }

    /// Listens anew with the present URIs. The future, which may be dropped, resolves once that has taken effect.
    pub(super) fn renew(&self, service: &Arc<dyn Service>, cx: Context) -> impl Future<Output = ()> + use<> {
        let (signal, in_effect) = oneshot::channel();
        let mut state = lock(&self.state);
        let uris = Some(state.uris.iter().cloned().collect());
        let notifications = SubscriptionFilter { resource_subscriptions: uris, ..SubscriptionFilter::lists() };
        let request = Request::encode::<Listen>(&ListenParams { notifications, ..Default::default() });
        if let (Some(outbox), Ok(request)) = (state.outbox.clone(), request) {
            let handover = Mutex::new(Some((state.listener.take(), signal)));
            let (service, cx) = (service.clone(), cx.with_sink(Relay { outbox: outbox.clone(), handover }));
            state.listener.insert(JoinSet::new()).spawn(async move {
                tokio::select! {
                    _ = service.call(request, cx) => {}
                    () = outbox.closed() => {}
                }
            });
        }
        async { drop(in_effect.await) }
    }
}

/// The listener before this one, which runs until this one is acknowledged so that no change falls between them, and
/// whoever waits for that.
type Handover = (Option<JoinSet<()>>, oneshot::Sender<()>);

struct Relay {
    outbox: Outbox,
    handover: Mutex<Option<Handover>>,
}

#[async_trait]
impl Sink for Relay {
    fn send(&self, mut notification: Notification) {
        if notification.is::<Acknowledged>() {
            return drop(lock(&self.handover).take());
        }
        notification.params.edit_meta(|members| drop(members.remove(meta::SUBSCRIPTION_ID)));
        self.outbox.send(&Message::Notification(notification));
    }

    fn has_room(&self) -> bool {
        self.outbox.has_room()
    }

    async fn room(&self) {
        self.outbox.room().await;
    }
}
