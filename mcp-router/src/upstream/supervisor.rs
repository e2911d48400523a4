//! Starts a server when it is first needed, and again after it has died.

use std::{sync::Arc, time::Duration};

use mcp_client::Revision;
use mcp_protocol::meta;
use mcp_rpc::{Caller, Context, Error, Hop, Service, lock};
use tokio::time::{Instant, sleep_until, timeout};

use super::{Link, Source, Upstream, closed, is_cycle, seats::MAX_OWN_LINKS};
use crate::{ServerConfig, connect::connect};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(30);
/// A server that ran this long is not crashing in a loop.
const HEALTHY_RUN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Backoff {
    /// Failed starts and short runs in a row.
    strikes: u32,
    /// Why the last start failed, and until when that stays the answer.
    refusal: Option<(Error, Instant)>,
}

impl Backoff {
    fn strike(&mut self) -> Duration {
        self.strikes += 1;
        MAX_DELAY.min(FIRST_DELAY.saturating_mul(2u32.saturating_pow(self.strikes - 1)))
    }
}

impl Upstream {
    /// The caller's link, if it needs no start.
    pub(crate) fn running(&self, caller: &Caller) -> Option<Arc<Link>> {
        lock(&self.seats).link(caller).cloned()
    }

    /// The caller's link, starting the server if need be.
    pub(crate) async fn link(&self, cx: &Context) -> Result<Arc<Link>, Error> {
        if let Some(link) = self.running(&cx.caller).filter(|link| link.suits(cx)) {
            return Ok(link);
        }
        // Boxed, so that the rare start does not weigh on every call's future.
        let start = Box::pin(self.supervise(detached(cx)));
        self.common.closing.run_until_cancelled(start).await.unwrap_or_else(|| Err(closed()))
    }

    async fn supervise(&self, mut cx: Context) -> Result<Arc<Link>, Error> {
        let backoff = self.backoff(&cx);
        let mut backoff = backoff.lock().await;
        if let Some(link) = self.running(&cx.caller) {
            let Some(wider) = link.outgrown_by(&cx) else { return Ok(link) };
            cx.meta.insert(meta::CLIENT_CAPABILITIES, wider);
            // It stops after its last call.
            lock(&self.seats).of(&cx.caller).own = None;
        }
        if let Some((error, _)) = backoff.refusal.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Err(error.clone());
        }
        match self.take_dead_link(&cx.caller) {
            Some(dead) if dead.started.elapsed() < HEALTHY_RUN => sleep_until(dead.started + backoff.strike()).await,
            Some(_) => backoff.strikes = 0,
            None => {}
        }
        if !lock(&self.seats).make_room_for_link() {
            let cause = format!("it needs a connection for each caller, and all {MAX_OWN_LINKS} are busy");
            return Err(self.explain(Error::Unavailable(cause)));
        }
        match self.open(&self.onward(cx.clone())).await {
            Ok(link) => Ok(self.seat(link, &cx.caller)),
            Err(error) => {
                let error = self.explain(match error {
                    unauthorized @ Error::Unauthorized(_) => unauthorized,
                    cycle if is_cycle(&cycle) => cycle,
                    Error::Timeout(wait) => Error::Unavailable(format!("it did not start within {wait:?}")),
                    other => Error::Unavailable(other.to_string()),
                });
                backoff.refusal = Some((error.clone(), Instant::now() + backoff.strike()));
                Err(error)
            }
        }
    }

    fn backoff(&self, cx: &Context) -> Arc<tokio::sync::Mutex<Backoff>> {
        let mut backoffs = lock(&self.backoffs);
        backoffs.retain(|way, backoff| way.is_none() || Arc::strong_count(backoff) > 1);
        backoffs.entry(self.way(cx)).or_default().clone()
    }

    fn take_dead_link(&self, caller: &Caller) -> Option<Arc<Link>> {
        let mut seats = lock(&self.seats);
        let is_dead = |link: &mut Arc<Link>| !link.is_open();
        seats.of(caller).own.take_if(is_dead).or_else(|| seats.shared.take_if(is_dead))
    }

    fn seat(&self, link: Link, caller: &Caller) -> Arc<Link> {
        let link = Arc::new(link);
        let mut seats = lock(&self.seats);
        // A request that came another way was quicker.
        if let Some(running) = seats.link(caller) {
            return running.clone();
        }
        if link.status.version.is_legacy() {
            seats.of(caller).own = Some(link.clone());
        } else {
            seats.shared = Some(link.clone());
        }
        self.common.announce(None, None);
        link
    }

    async fn open(&self, cx: &Context) -> Result<Link, Error> {
        let started = Instant::now();
        let (service, connection): (Arc<dyn Service>, _) = match &self.source {
            Source::Mounted(service) => (service.clone(), None),
            Source::Configured(config) => {
                tracing::debug!("starting server `{}`", self.name());
                let ancestry = lock(&self.common.ancestry).variable_for(self.name());
                let connection = connect(config, self.options(config, cx), ancestry).await?;
                self.cache().inspect(|cache| cache.store("revision", &Caller::default(), &connection.version().into()));
                (Arc::new(connection.clone()), Some(connection))
            }
        };
        let link = timeout(self.start_timeout(), Link::new(service, connection, started, self, cx)).await;
        link.map_err(|_| Error::Timeout(self.start_timeout()))
    }

    /// It also bounds each listing, which is part of getting ready.
    pub(super) fn start_timeout(&self) -> Duration {
        self.config().and_then(|config| config.start_timeout).unwrap_or(self.common.settings.client.start_timeout)
    }

    fn options(&self, config: &ServerConfig, cx: &Context) -> mcp_client::Options {
        let mut options = self.common.settings.client.clone();
        options.start_timeout = self.start_timeout();
        options.call_timeout = config.call_timeout.unwrap_or(options.call_timeout);
        options.max_call_time = options.max_call_time.max(options.call_timeout);
        options.probe_wait = options.probe_wait.min(options.start_timeout / 2);
        if let Some(capabilities) = cx.meta.object(meta::CLIENT_CAPABILITIES) {
            options.capabilities = capabilities;
        }
        if let Some(path) = cx.meta.get(Hop::PATH) {
            options.greeting_meta.insert(Hop::PATH, path.clone());
        }
        options.revision = config.version.map_or(options.revision, Revision::Only);
        if let Revision::Detect = options.revision {
            let known = self.readable_cache().and_then(|cache| cache.load("revision", &Caller::default()));
            options.revision = known.map_or(Revision::Detect, Revision::Hint);
        }
        options
    }
}

/// The context for work that a call sets off, but that may outlive it.
pub(super) fn detached(cx: &Context) -> Context {
    let mut meta = cx.meta.clone();
    meta.remove(meta::PROGRESS_TOKEN);
    Context { caller: cx.caller.clone(), meta, sink: None }
}
