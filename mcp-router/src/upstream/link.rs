//! One run of a server, and the news of its lists.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::FutureExt;
use mcp_client::Connection;
use mcp_protocol::{
    ListCapability, ListenParams, Method, Notification, Object, Raw, Request, Response, ServerCapabilities,
    SubscriptionFilter, Version, meta,
    method::{Acknowledged, Discover, Listen},
};
use mcp_rpc::{Context, Error, Hop, Service};
use tokio::time::{Instant, sleep};
use tokio_util::sync::DropGuard;

use super::{Event, Status, Upstream, askable};
use crate::Kind;

const RELISTEN_AFTER: Duration = Duration::from_secs(5);

/// A running server. Dropping it stops the server.
pub(crate) struct Link {
    pub(crate) service: Arc<dyn Service>,
    pub(super) status: Status,
    pub(super) started: Instant,
    connection: Option<Connection>,
    capabilities: ServerCapabilities,
    /// The client capabilities that `initialize` fixed, if there was one.
    declared: Option<Raw>,
    news: Arc<News>,
    activity: AtomicU64,
    _stop: DropGuard,
}

#[derive(Default)]
struct News {
    /// How often each list has changed.
    changes: [AtomicU64; Kind::ALL.len()],
    listening: AtomicBool,
}

impl Link {
    /// Takes charge of a service that began to start at `started`. `connection` is the same, unless it is in process.
    pub(super) async fn new(
        service: Arc<dyn Service>,
        connection: Option<Connection>,
        started: Instant,
        upstream: &Upstream,
        cx: &Context,
    ) -> Self {
        let common = &upstream.common;
        let version = connection.as_ref().map_or(Version::LATEST, Connection::version);
        let capabilities =
            discover(&*service, cx).await.ok().and_then(|result| result.get("capabilities")?.decode().ok());
        let declared = || {
            cx.meta
                .get(meta::CLIENT_CAPABILITIES)
                .cloned()
                .unwrap_or_else(|| (&common.settings.client.capabilities).into())
        };
        let stop = common.closing.child_token();
        let link = Self {
            service,
            status: Status { version, start_time: started.elapsed() },
            started,
            connection,
            capabilities: capabilities.unwrap_or_default(),
            declared: version.is_legacy().then(declared),
            news: Arc::default(),
            activity: AtomicU64::new(0),
            _stop: stop.clone().drop_guard(),
        };
        // Legacy servers announce changes without having declared that they would.
        let may_announce = version.is_legacy() || Kind::ALL.into_iter().any(|kind| link.announces(kind));
        let mut watch = if common.settings.watch && may_announce {
            link.watch(upstream, cx.clone()).boxed()
        } else {
            pending().boxed()
        };
        // Subscribes before anything is listed, so that no change falls between the two.
        _ = (&mut watch).now_or_never();
        let connection = link.connection.clone();
        common.tasks.spawn(async move {
            let Some(connection) = connection else { return stop.run_until_cancelled(watch).await.unwrap_or(()) };
            tokio::select! {
                () = stop.cancelled() => {}
                _ = connection.closed() => {}
                () = watch => {}
            }
            connection.close().await;
        });
        link
    }

    pub(super) fn is_open(&self) -> bool {
        self.connection.as_ref().is_none_or(|connection| !connection.is_closed())
    }

    /// The capabilities for a new link, if the server could not ask over this one all that the request can answer.
    pub(super) fn outgrown_by(&self, cx: &Context) -> Option<Raw> {
        askable::widened(self.declared.as_ref()?, cx.meta.get(meta::CLIENT_CAPABILITIES)?)
    }

    pub(super) fn suits(&self, cx: &Context) -> bool {
        self.outgrown_by(cx).is_none()
    }

    /// Some servers hang or exit on a method that they lack. One that declares nothing is still asked for tools.
    pub(super) fn offers(&self, kind: Kind) -> bool {
        let declares_nothing = || Kind::ALL.into_iter().all(|kind| self.capability(kind).is_none());
        kind == Kind::Discovery || self.capability(kind).is_some() || (kind == Kind::Tools && declares_nothing())
    }

    pub(crate) fn takes_subscriptions(&self) -> bool {
        self.capability(Kind::Resources).is_some_and(|resources| resources.subscribe == Some(true))
    }

    /// Whether we would hear of a change to this list.
    pub(super) fn is_watched(&self, kind: Kind) -> bool {
        kind == Kind::Discovery || !self.offers(kind) || (self.announces(kind) && self.news.listening.load(Relaxed))
    }

    pub(super) fn changes(&self, kind: Kind) -> u64 {
        self.news.changes[kind as usize].load(Relaxed)
    }

    pub(super) fn note_activity(&self) {
        self.activity.fetch_add(1, Relaxed);
    }

    /// How often a call has begun or ended. Any of those may have changed what the server lists.
    pub(super) fn activity(&self) -> u64 {
        self.activity.load(Relaxed)
    }

    fn announces(&self, kind: Kind) -> bool {
        self.capability(kind).is_some_and(|list| list.list_changed == Some(true))
    }

    fn capability(&self, kind: Kind) -> Option<&ListCapability> {
        match kind {
            Kind::Tools => self.capabilities.tools.as_ref(),
            Kind::Resources | Kind::Templates => self.capabilities.resources.as_ref(),
            Kind::Prompts => self.capabilities.prompts.as_ref(),
            Kind::Discovery => None,
        }
    }

    /// Counts and announces list changes. It never ends.
    fn watch(&self, upstream: &Upstream, cx: Context) -> impl Future<Output = ()> + Send + use<> {
        let (service, news) = (self.service.clone(), self.news.clone());
        let owner: Option<Arc<str>> = self.status.version.is_legacy().then(|| cx.caller.key().into());
        let (heard, common, step) = (news.clone(), upstream.common.clone(), upstream.step.clone());
        let interrupted = AtomicBool::new(false);
        let cx = cx.with_sink(move |notification: Notification| {
            // Routers that listen to each other would pass one change round for ever.
            let mut meta = notification.params.object("_meta").unwrap_or_default();
            if common.hop.check(&meta).is_err() {
                return;
            }
            step.add_to(&mut meta);
            let acknowledged = notification.is::<Acknowledged>();
            heard.listening.fetch_or(acknowledged, Relaxed);
            // Anything may have changed between two streams.
            let after_gap = acknowledged && interrupted.swap(true, Relaxed);
            for kind in Kind::ALL {
                if kind.terms().change.is_some_and(|change| after_gap || notification.method == change) {
                    heard.changes[kind as usize].fetch_add(1, Relaxed);
                    let path = meta.get(Hop::PATH).cloned();
                    _ = common.events.send(Event { caller: owner.clone(), changed: Some(kind), path });
                }
            }
        });
        async move {
            let mut delay = RELISTEN_AFTER;
            while let Ok(request) = Request::encode::<Listen>(&listen_to(SubscriptionFilter::lists())) {
                _ = service.call(request, cx.clone()).await;
                delay = if news.listening.swap(false, Relaxed) { RELISTEN_AFTER } else { delay.saturating_mul(2) };
                sleep(delay).await;
            }
            pending().await
        }
    }
}

pub(super) async fn discover(service: &dyn Service, cx: &Context) -> Result<Response, Error> {
    service.call(Request::new(Discover::NAME, Object::new()), cx.clone()).await
}

pub(crate) fn listen_to(notifications: SubscriptionFilter) -> ListenParams {
    ListenParams { notifications, ..ListenParams::default() }
}
