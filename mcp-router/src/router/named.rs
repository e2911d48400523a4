//! Finds the server of a tool or prompt. A name only says in whose table to look.

use std::sync::Arc;

use futures::future::join_all;
use mcp_protocol::{ErrorObject, Raw};
use mcp_rpc::{Context, Error};

use super::{Router, invalid};
use crate::{
    Catalog, Item, Kind, Upstream, did_you_mean,
    upstream::{Link, Need},
};

type Found<'a> = (&'a Arc<Upstream>, Item);

impl Router {
    /// The server to send to, and the name to send.
    pub(super) async fn target(
        &self,
        kind: Kind,
        name: &str,
        cx: &Context,
    ) -> Result<(&Upstream, Arc<Link>, Raw), Error> {
        if let Some((upstream, link, original)) = self.at_hand(kind, name, cx, |item| item.original_json.clone()) {
            return Ok((upstream, link, original));
        }
        // Boxed, so that the rare search does not weigh on every call's future.
        let (upstream, item) = Box::pin(self.find(kind, name, cx)).await?;
        Ok((upstream, upstream.link(cx).await?, item.original_json))
    }

    pub(super) async fn find(&self, kind: Kind, name: &str, cx: &Context) -> Result<Found<'_>, Error> {
        if let Some((upstream, _, item)) = self.at_hand(kind, name, cx, Item::clone) {
            return Ok((upstream, item));
        }
        let (upstream, item) = self.search(kind, name, cx).await?;
        let denied = |why| ErrorObject::new(ErrorObject::DENIED, format!("`{}` cannot be called: {why}", item.name));
        self.screen(kind, upstream, &item, cx).map_err(denied)?;
        Ok((upstream, item))
    }

    async fn search(&self, kind: Kind, name: &str, cx: &Context) -> Result<Found<'_>, Error> {
        let mut search = Search { router: self, kind, name, cx, seen: Vec::new(), failures: Vec::new() };
        for upstream in self.holders(name) {
            let catalog = search.confirmed(upstream).await;
            if let Some(item) = catalog.as_ref().and_then(|catalog| self.pick(upstream, catalog, name)) {
                return Ok((upstream, item.clone()));
            }
        }
        let names_a_server = self.holders(name).any(|upstream| upstream.names.is_prefixed());
        if names_a_server && let Some(failure) = search.failures.pop() {
            return Err(failure);
        }
        if !names_a_server
            && !self.0.common.settings.exact_names
            && let Some(found) = search.bare(self.servers()).await?
        {
            return Ok(found);
        }
        Err(search.give_up())
    }

    /// The usual case: the server runs, its list is current, and the caller may use the item.
    fn at_hand<T>(
        &self,
        kind: Kind,
        name: &str,
        cx: &Context,
        take: impl FnOnce(&Item) -> T,
    ) -> Option<(&Arc<Upstream>, Arc<Link>, T)> {
        let upstream = self.namesake(name).or_else(|| self.holders(name).next())?;
        let (link, table) = upstream.live(kind, cx)?;
        let item = self.pick(upstream, &table.catalog, name).filter(|item| self.offers(kind, upstream, item, cx))?;
        Some((upstream, link, take(item)))
    }

    /// The server that `name` starts with, found without a look at each of the others.
    fn namesake(&self, name: &str) -> Option<&Arc<Upstream>> {
        let (servers, wanted) = (self.servers(), (false, name.split_once("__")?.0));
        servers.get(servers.binary_search_by_key(&wanted, |server| (!server.names.is_prefixed(), server.name())).ok()?)
    }

    fn holders<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Arc<Upstream>> {
        self.servers().iter().filter(move |upstream| upstream.names.may_hold(name))
    }

    fn pick<'a>(&self, upstream: &Upstream, catalog: &'a Catalog, name: &str) -> Option<&'a Item> {
        let original = || upstream.names.original(name).filter(|_| !self.0.common.settings.exact_names);
        catalog.get(name).or_else(|| catalog.get_original(original()?))
    }
}

/// The search for one name, with what is needed to explain a miss.
struct Search<'a> {
    router: &'a Router,
    kind: Kind,
    name: &'a str,
    cx: &'a Context,
    seen: Vec<(Arc<Upstream>, Arc<Catalog>)>,
    failures: Vec<Error>,
}

impl Search<'_> {
    async fn confirmed(&mut self, upstream: &Arc<Upstream>) -> Option<Arc<Catalog>> {
        let outcome = upstream.table(self.kind, Need::Confirmed, self.cx).await;
        let catalog = outcome.map_err(|error| self.failures.push(error)).ok()?.catalog.clone();
        self.seen.push((upstream.clone(), catalog.clone()));
        Some(catalog)
    }

    /// Looks in what is known first, and starts the other servers only if that turns out to be wrong.
    async fn bare<'r>(&mut self, servers: &'r [Arc<Upstream>]) -> Result<Option<Found<'r>>, Error> {
        let (kind, name, cx) = (self.kind, self.name, self.cx);
        // A single server is about to be asked in any case.
        if servers.len() > 1 {
            let known = join_all(servers.iter().map(|upstream| upstream.part(kind, cx))).await;
            let known = known.into_iter().map(|table| Some(table?.catalog.clone()));
            match self.only(servers, known.collect())? {
                Some((upstream, _)) => {
                    if let Some(item) = upstream.table(kind, Need::Confirmed, cx).await?.catalog.get_original(name) {
                        return Ok(Some((upstream, item.clone())));
                    }
                }
                None if name.contains("__") || name.contains(':') => return Ok(None),
                None => {}
            }
        }
        let confirmed = join_all(servers.iter().map(|upstream| upstream.table(kind, Need::Confirmed, cx))).await;
        self.failures = confirmed.iter().filter_map(|outcome| outcome.as_ref().err().cloned()).collect();
        self.only(servers, confirmed.into_iter().map(|table| Some(table.ok()?.catalog.clone())).collect())
    }

    fn only<'r>(
        &mut self,
        servers: &'r [Arc<Upstream>],
        catalogs: Vec<Option<Arc<Catalog>>>,
    ) -> Result<Option<Found<'r>>, Error> {
        let lookup = |(upstream, catalog): (_, &Option<Arc<Catalog>>)| {
            Some((upstream, catalog.as_ref()?.get_original(self.name)?.clone()))
        };
        let mut found: Vec<_> = servers.iter().zip(&catalogs).filter_map(lookup).collect();
        self.seen =
            servers.iter().zip(catalogs).filter_map(|(server, catalog)| Some((server.clone(), catalog?))).collect();
        if found.len() > 1 {
            let names: Vec<_> = found.iter().map(|(_, item)| format!("`{}`", item.name)).collect();
            let (noun, name) = (self.kind.terms().noun, self.name);
            return Err(invalid(format!("Several servers have a {noun} `{name}`; use {}", names.join(" or "))));
        }
        Ok(found.pop())
    }

    fn give_up(mut self) -> Error {
        if self.seen.is_empty() && self.failures.len() == 1 {
            return self.failures.remove(0);
        }
        let offered = self.seen.iter().flat_map(|(upstream, catalog)| {
            catalog.items().iter().filter(|item| self.router.offers(self.kind, upstream, item, self.cx))
        });
        let hint = did_you_mean(self.name, offered.map(|item| item.name.as_str()));
        let message = format!("Unknown {} `{}`{hint}", self.kind.terms().noun, self.name);
        let message =
            self.failures.iter().fold(message, |message, failure| format!("{message}\nIt may be on {failure}"));
        if self.failures.is_empty() { invalid(message) } else { Error::Unavailable(message) }
    }
}
