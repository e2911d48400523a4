//! Keeps each caller's lists of one server current.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use mcp_client::Listing;
use mcp_protocol::{
    ErrorObject, Object, Raw,
    method::{ListPrompts, ListResourceTemplates, ListResources, ListTools},
};
use mcp_rpc::{Context, Error, lock};
use tokio::time::{Instant, timeout_at};

use super::{Link, Upstream, Way, closed, is_cycle, link::discover, seats::Seats, supervisor::detached};
use crate::{Catalog, Kind, config::ToolFilter, digest::digest};

/// How long a merged list waits for a server that failed the last time.
const RETRY_WAIT: Duration = Duration::from_secs(1);

/// How sure a list must be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// What is known will do while the server is not running.
    Known,
    /// The running server must have said so.
    Confirmed,
}

/// A catalog, and how far it can be relied on.
pub(crate) struct Table {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) public: bool,
    fetched: Instant,
    ttl: Duration,
    /// Dangling for a table from the disk.
    link: Weak<Link>,
    changes: u64,
    activity: u64,
    watched: bool,
    way: Way,
}

#[derive(Default)]
pub(super) struct Slot {
    pub(super) table: Option<Arc<Table>>,
    fetches: HashMap<Way, Fetch>,
    /// Why the last fetch failed.
    failure: Option<String>,
    /// Whether a merged list went out without this one.
    missed: bool,
}

#[derive(Clone)]
struct Fetch {
    outcome: Shared<BoxFuture<'static, Result<Arc<Table>, Error>>>,
    /// When merged lists stop waiting for it.
    deadline: Instant,
}

enum Lookup {
    Ready(Arc<Table>),
    Fetching(Fetch),
}

impl Table {
    fn unconfirmed(catalog: Arc<Catalog>) -> Self {
        let (fetched, ttl) = (Instant::now(), Duration::ZERO);
        Self {
            catalog,
            public: false,
            fetched,
            ttl,
            link: Weak::new(),
            changes: 0,
            activity: 0,
            watched: false,
            way: None,
        }
    }

    pub(crate) fn time_to_live(&self) -> Duration {
        self.ttl.saturating_sub(self.fetched.elapsed())
    }

    /// Whether this run of the server gave it, and has announced no change since.
    pub(super) fn is_from(&self, link: &Arc<Link>, kind: Kind) -> bool {
        self.link.as_ptr() == Arc::as_ptr(link) && self.changes == link.changes(kind)
    }

    fn is_current(&self, link: &Arc<Link>, kind: Kind, reuse: Duration) -> bool {
        let is_watched = self.watched && link.is_watched(kind);
        let is_undisturbed = self.activity == link.activity() && self.fetched.elapsed() < reuse;
        self.is_from(link, kind) && (is_watched || is_undisturbed || !self.time_to_live().is_zero())
    }
}

impl Upstream {
    /// The link and the list to route a call by, if there is nothing to wait for.
    pub(crate) fn live(&self, kind: Kind, cx: &Context) -> Option<(Arc<Link>, Arc<Table>)> {
        lock(&self.seats).live(kind, &cx.caller).filter(|(link, _)| link.suits(cx))
    }

    pub(crate) async fn table(self: &Arc<Self>, kind: Kind, need: Need, cx: &Context) -> Result<Arc<Table>, Error> {
        match self.look_up(kind, need, cx) {
            Lookup::Ready(table) => Ok(table),
            Lookup::Fetching(fetch) => fetch.outcome.await,
        }
    }

    /// This server's part of a merged list. One that is slow or failing gives what it gave before, if anything.
    pub(crate) async fn part(self: &Arc<Self>, kind: Kind, cx: &Context) -> Option<Arc<Table>> {
        let fetch = match self.look_up(kind, Need::Known, cx) {
            Lookup::Ready(table) => return Some(table),
            Lookup::Fetching(fetch) => fetch,
        };
        let failure = match timeout_at(fetch.deadline, fetch.outcome).await {
            Ok(Ok(table)) => return Some(table),
            // The server is well, and nothing is missed: its part is what the request came from.
            Ok(Err(error)) if is_cycle(&error) => {
                self.cycle_warning.call_once(|| tracing::warn!("server `{}`: {error}", self.name()));
                return None;
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("server `{}` has not answered yet; going on without it", self.name()),
        };
        let mut seats = lock(&self.seats);
        let slots = &mut seats.of(&cx.caller).slots;
        if slots.iter().all(|slot| slot.failure.as_ref() != Some(&failure)) {
            tracing::warn!("{failure}");
        }
        let slot = &mut slots[kind as usize];
        (slot.failure, slot.missed) = (Some(failure), true);
        slot.table.clone().filter(|table| table.way == self.way(cx))
    }

    fn look_up(self: &Arc<Self>, kind: Kind, need: Need, cx: &Context) -> Lookup {
        let mut seats = lock(&self.seats);
        let (link, way) = (seats.link(&cx.caller).cloned(), self.way(cx));
        let is_unknown = link.is_none() && seats.of(&cx.caller).slots[kind as usize].table.is_none();
        let cache = self.readable_cache().filter(|_| is_unknown && need == Need::Known);
        let stored = cache.and_then(|cache| cache.load(kind.terms().items, &cx.caller)).and_then(|json: Raw| {
            let items = json.items().ok()?.iter().map(Object::split).collect::<Result<_, _>>().ok()?;
            Some(self.catalog(&mut seats, kind, &json, Listed { items, ..Listed::default() }))
        });
        let slot = &mut seats.of(&cx.caller).slots[kind as usize];
        if let Some(catalog) = stored {
            slot.table = Some(Arc::new(Table::unconfirmed(catalog)));
        }
        let reuse = self.common.settings.list_reuse;
        let will_do = |table: &Arc<Table>| {
            table.way == way
                && link
                    .as_ref()
                    .map_or(need == Need::Known, |link| table.is_current(link, kind, reuse) && link.suits(cx))
        };
        match slot.table.clone().filter(will_do) {
            Some(table) => Lookup::Ready(table),
            None => Lookup::Fetching(self.fetch_once(slot, kind, cx)),
        }
    }

    /// Fetches in a task of its own, which all who wait share, and which a slow server can finish after they have left.
    fn fetch_once(self: &Arc<Self>, slot: &mut Slot, kind: Kind, cx: &Context) -> Fetch {
        let wait = self.common.settings.list_wait;
        let deadline = Instant::now() + if slot.failure.is_some() { wait.min(RETRY_WAIT) } else { wait };
        let start = || {
            let (upstream, cx) = (self.clone(), detached(cx));
            let task = self.common.tasks.spawn(async move {
                let outcome = upstream.common.closing.run_until_cancelled(upstream.fetch(kind, &cx)).await;
                upstream.settle(kind, outcome.unwrap_or_else(|| Err(closed())), &cx)
            });
            Fetch { outcome: task.map(|joined| joined.unwrap_or_else(|_| Err(closed()))).boxed().shared(), deadline }
        };
        slot.fetches.entry(self.way(cx)).or_insert_with(start).clone()
    }

    async fn fetch(&self, kind: Kind, cx: &Context) -> Result<Table, Error> {
        let link = self.link(cx).await?;
        let (changes, watched, fetched) = (link.changes(kind), link.is_watched(kind), Instant::now());
        let activity = link.activity();
        let (patience, way, onward) = (self.start_timeout(), self.way(cx), self.onward(cx.clone()));
        let answer =
            tokio::time::timeout(patience, ask(&link, kind, &onward)).await.unwrap_or(Err(Error::Timeout(patience)));
        let listed = match answer {
            Err(Error::Rpc(error)) if error.code == ErrorObject::METHOD_NOT_FOUND => Listed::default(),
            Err(error @ (Error::Rpc(_) | Error::Timeout(_))) if !is_cycle(&error) => {
                return Err(self.explain(Error::Unavailable(format!("{} failed: {error}", kind.terms().method))));
            }
            other => other.map_err(|error| self.explain(error))?,
        };
        let json = Raw::array(&listed.items.iter().map(Raw::from).collect::<Vec<_>>());
        // What a call has brought about is neither true of the next run nor for other callers to see.
        if let Some(cache) = self.cache().filter(|_| link.activity() == 0 && way.is_none()) {
            cache.store(kind.terms().items, &cx.caller, &json);
        }
        let Listed { public, ttl, .. } = listed;
        let catalog = self.catalog(&mut lock(&self.seats), kind, &json, listed);
        Ok(Table { catalog, public, fetched, ttl, link: Arc::downgrade(&link), changes, activity, watched, way })
    }

    /// Files the outcome of a fetch, and announces what the caller could not have known.
    fn settle(self: &Arc<Self>, kind: Kind, outcome: Result<Table, Error>, cx: &Context) -> Result<Arc<Table>, Error> {
        let mut seats = lock(&self.seats);
        let slots = &mut seats.of(&cx.caller).slots;
        let slot = &mut slots[kind as usize];
        slot.fetches.remove(&self.way(cx));
        let table = Arc::new(outcome?);
        let old = slot.table.replace(table.clone());
        let same_run = old.as_ref().is_some_and(|old| old.link.ptr_eq(&table.link));
        let announced = same_run && old.as_ref().is_some_and(|old| old.changes != table.changes);
        let shown = old.as_ref().filter(|old| old.way == table.way);
        let differs = shown.map_or(slot.missed, |old| !old.catalog.has_same_items(&table.catalog));
        if differs && !announced {
            self.common.announce(Some(cx.caller.key().into()), Some(kind));
        }
        (slot.failure, slot.missed) = (None, false);
        let known: HashSet<_> = old.iter().filter(|_| same_run).flat_map(|old| old.catalog.warnings()).collect();
        for warning in table.catalog.warnings().iter().filter(|warning| !known.contains(warning)) {
            tracing::warn!("server `{}`: {}", self.name(), self.mask(warning));
        }
        // Now that the server runs, the other lists that were taken on trust can be checked.
        for (other, slot) in Kind::ALL.into_iter().zip(slots) {
            if slot.table.as_ref().is_some_and(|old| old.link.ptr_eq(&Weak::new())) && slot.failure.is_none() {
                self.fetch_once(slot, other, cx);
            }
        }
        Ok(table)
    }

    /// `json` is the listed items as one array.
    fn catalog(&self, seats: &mut Seats, kind: Kind, json: &Raw, listed: Listed) -> Arc<Catalog> {
        let all = ToolFilter::default();
        let filter = self.config().map_or(&all, |config| &config.filter);
        let digest = digest(listed.warnings.iter().map(String::as_str).chain([json.as_str()]));
        seats.intern(kind, digest, || Catalog::new(kind, listed.items, listed.warnings, &self.names, filter))
    }
}

#[derive(Default)]
struct Listed {
    items: Vec<Object>,
    warnings: Vec<String>,
    ttl: Duration,
    public: bool,
}

async fn ask(link: &Link, kind: Kind, cx: &Context) -> Result<Listed, Error> {
    let service = &*link.service;
    let list = match kind {
        _ if !link.offers(kind) => {
            return Ok(Listed { ttl: Duration::from_secs(3600), public: true, ..Listed::default() });
        }
        Kind::Discovery => return Ok(Listed { items: vec![discover(service, cx).await?], ..Listed::default() }),
        Kind::Tools => Listing::fetch::<ListTools>(service, cx).await?,
        Kind::Resources => Listing::fetch::<ListResources>(service, cx).await?,
        Kind::Templates => Listing::fetch::<ListResourceTemplates>(service, cx).await?,
        Kind::Prompts => Listing::fetch::<ListPrompts>(service, cx).await?,
    };
    Ok(Listed {
        items: list.items,
        warnings: list.warnings,
        ttl: Duration::from_millis(list.ttl_ms),
        public: list.public,
    })
}
