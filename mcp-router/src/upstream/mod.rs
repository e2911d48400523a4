//! One server behind the router.
//!
//! Each caller has a seat, with its own lists and its link to the server. A modern server's link is shared by all
//! seats. A legacy server's is not, because its state and its questions belong to a connection.

mod askable;
mod link;
mod listing;
mod seats;
mod supervisor;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, Once, OnceLock},
    time::Duration,
};

use mcp_protocol::{ErrorObject, Raw, Request, Response, Version};
use mcp_rpc::{Context, Error, Hop, Service, Step, lock};
use tokio::sync::broadcast;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub(crate) use self::{
    link::{Link, listen_to},
    listing::{Need, Table},
};
use self::{seats::Seats, supervisor::Backoff};
use crate::{
    Catalog, Kind, Screen, ServerConfig, ancestry::Ancestry, cache, cache::Cache, config::Transport, names::Namespace,
};

/// What a router's servers have in common.
pub(crate) struct Common {
    pub(crate) settings: Settings,
    pub(crate) hop: Hop,
    /// That of the latest config.
    pub(crate) ancestry: Mutex<Ancestry>,
    pub(crate) events: broadcast::Sender<Event>,
    /// Starts, listings and the care of running servers, none of which belong to one call.
    pub(crate) tasks: TaskTracker,
    pub(crate) closing: CancellationToken,
}

pub(crate) struct Settings {
    pub(crate) client: mcp_client::Options,
    pub(crate) cache: Option<PathBuf>,
    pub(crate) afresh: bool,
    pub(crate) watch: bool,
    pub(crate) exact_names: bool,
    pub(crate) list_wait: Duration,
    pub(crate) list_reuse: Duration,
    pub(crate) screens: Vec<Arc<dyn Screen>>,
}

/// News for those who listen to the router.
#[derive(Clone)]
pub(crate) struct Event {
    /// The one caller whom it concerns, if not all.
    pub(crate) caller: Option<Arc<str>>,
    /// The list that changed. `None` says that a server has started.
    pub(crate) changed: Option<Kind>,
    /// The routers that have passed this news on, this one last.
    pub(crate) path: Option<Raw>,
}

impl Common {
    fn announce(&self, caller: Option<Arc<str>>, changed: Option<Kind>) {
        _ = self.events.send(Event { caller, changed, path: None });
    }
}

#[derive(Clone)]
pub(crate) enum Source {
    Configured(Box<ServerConfig>),
    Mounted(Arc<dyn Service>),
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Configured(one), Self::Configured(other)) => one == other,
            (Self::Mounted(one), Self::Mounted(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }
}

/// The path by which a request came, where that matters: see [`Upstream::way`].
type Way = Option<Raw>;

/// One of a [`Router`](crate::Router)'s servers.
pub struct Upstream {
    pub(crate) names: Namespace,
    pub(crate) source: Source,
    common: Arc<Common>,
    step: Step,
    origin: OnceLock<String>,
    cycle_warning: Once,
    cache: OnceLock<Option<Cache>>,
    seats: Mutex<Seats>,
    /// Each is held while the server starts.
    backoffs: Mutex<HashMap<Way, Arc<tokio::sync::Mutex<Backoff>>>>,
}

/// A running server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The revision that it speaks.
    pub version: Version,
    /// How long it took to start.
    pub start_time: Duration,
}

impl Upstream {
    pub(crate) fn new(names: Namespace, source: Source, common: Arc<Common>) -> Self {
        let (origin, cache, seats, backoffs) = Default::default();
        Self {
            step: common.hop.step(names.server()),
            names,
            source,
            common,
            origin,
            cycle_warning: Once::new(),
            cache,
            seats,
            backoffs,
        }
    }

    /// Its name in the config.
    pub fn name(&self) -> &str {
        self.names.server()
    }

    /// Its config, unless it is a mounted service.
    pub fn config(&self) -> Option<&ServerConfig> {
        match &self.source {
            Source::Configured(config) => Some(config),
            Source::Mounted(_) => None,
        }
    }

    /// Whether its read-only marks may be believed.
    pub fn is_trusted(&self) -> bool {
        self.config().is_none_or(|config| config.trusted)
    }

    /// A digest of its command or URL, which tells it from another server of the same name.
    pub fn origin(&self) -> &str {
        let origin = || self.config().map_or_else(|| format!("mounted:{}", self.name()), cache::origin);
        self.origin.get_or_init(origin)
    }

    /// Whether it can answer this caller without being started.
    pub fn is_running(&self, cx: &Context) -> bool {
        self.running(&cx.caller).is_some()
    }

    /// Starts the server unless it runs.
    pub async fn start(&self, cx: &Context) -> Result<Status, Error> {
        self.link(cx).await.map(|link| link.status.clone())
    }

    /// One of its lists, from the cache unless that is known to be out of date.
    pub async fn list(self: &Arc<Self>, kind: Kind, cx: &Context) -> Result<Arc<Catalog>, Error> {
        self.table(kind, Need::Known, cx).await.map(|table| table.catalog.clone())
    }

    /// Sends a request as it is, once: one that is lost may have had its effect.
    pub(crate) async fn send(&self, link: &Link, request: Request, cx: Context) -> Result<Response, Error> {
        link.note_activity();
        let outcome = link.service.call(request, self.onward(cx)).await;
        link.note_activity();
        outcome.map_err(|error| self.explain(error))
    }

    /// The context in which a request goes to the server.
    pub(crate) fn onward(&self, mut cx: Context) -> Context {
        self.step.add_to(&mut cx.meta);
        cx
    }

    /// Starts and lists are shared only by requests that came the same way. In a cycle, two that entered at different
    /// servers would otherwise wait for each other, and a list would come back to its own server and grow each time.
    /// A child is a new process, so every cycle has a server of another kind, and a child need not start twice.
    fn way(&self, cx: &Context) -> Way {
        let is_child = || self.config().is_some_and(|config| matches!(config.transport, Transport::Local(_)));
        cx.meta.get(Hop::PATH).filter(|_| !is_child()).cloned()
    }

    /// Names the server in an error, and hides its secrets.
    pub(crate) fn explain(&self, error: Error) -> Error {
        let name = self.name();
        let label = |text: String| format!("server `{name}`: {}", self.mask(&text));
        match error {
            Error::Rpc(mut answer) => {
                answer.message = self.mask(&answer.message);
                answer.data = answer.data.and_then(|data| self.mask(data.as_str()).parse().ok());
                answer.into()
            }
            Error::Unavailable(text) => Error::Unavailable(label(text)),
            Error::Disconnected(text) => Error::Disconnected(label(text)),
            Error::Unauthorized(text) => Error::Unauthorized(label(text)),
            Error::Invalid(text) => Error::Invalid(label(text)),
            other => other,
        }
    }

    /// Notes that a result of this server named these resources.
    pub(crate) fn note_named(&self, caller: &mcp_rpc::Caller, uris: Vec<String>) {
        lock(&self.seats).of(caller).note_named(uris);
    }

    pub(crate) fn has_named(&self, uri: &str, cx: &Context) -> bool {
        lock(&self.seats).of(&cx.caller).named.iter().any(|named| named == uri)
    }

    fn mask(&self, text: &str) -> String {
        self.config().map_or_else(|| text.into(), |config| config.secrets.mask(text))
    }

    fn cache(&self) -> Option<&Cache> {
        // A helper's headers may stand for someone else each time.
        let is_one_identity = |config: &&ServerConfig| !matches!(&config.transport, Transport::Remote(remote) if remote.headers_helper.is_some());
        let open = || Some(Cache::new(self.common.settings.cache.as_ref()?, self.config().filter(is_one_identity)?));
        self.cache.get_or_init(open).as_ref()
    }

    fn readable_cache(&self) -> Option<&Cache> {
        self.cache().filter(|_| !self.common.settings.afresh)
    }
}

fn is_cycle(error: &Error) -> bool {
    matches!(error, Error::Rpc(answer) if answer.code == ErrorObject::CYCLE)
}

fn closed() -> Error {
    Error::Unavailable("the router has shut down".into())
}
