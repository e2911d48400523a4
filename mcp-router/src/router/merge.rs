//! The answers that are put together from all servers.

use std::{borrow::Cow, collections::HashSet, sync::Arc};

use futures::future::join_all;
use mcp_protocol::{DiscoverResult, Object, Raw, Request, Response, Version, meta};
use mcp_rpc::{Context, Error};
use serde_json::{Value, json};

use super::{Router, invalid};
use crate::{Item, Kind, Upstream, upstream::Table};

impl Router {
    /// Each server's list, in the order of the servers. `None` is one that has not answered.
    pub(super) async fn parts(&self, kind: Kind, cx: &Context) -> Vec<Option<Arc<Table>>> {
        join_all(self.servers().iter().map(|upstream| upstream.part(kind, cx))).await
    }

    /// All items in one page, which may be cached only as the strictest part allows.
    pub(super) async fn list(&self, kind: Kind, request: &Request, cx: &Context) -> Result<Response, Error> {
        if request.params.text("cursor").is_some_and(|cursor| !cursor.is_empty()) {
            return Err(invalid("Unknown cursor".into()));
        }
        let parts = self.parts(kind, cx).await;
        let mut names = HashSet::new();
        let mut items = Vec::new();
        for (upstream, table) in self.servers().iter().zip(&parts) {
            let listed = table.iter().flat_map(|table| table.catalog.items()).filter(|item| names.insert(&item.name));
            items.extend(listed.filter_map(|item| self.listed_as(kind, upstream, item, cx)));
        }
        let ttl = parts.iter().map(|part| part.as_ref().map(|table| table.time_to_live())).min().flatten();
        let public = !self.0.screens.iter().any(|screen| screen.tells_callers_apart())
            && parts.iter().all(|part| part.as_ref().is_some_and(|table| table.public));
        Ok(Response::new()
            .with("resultType", "complete")
            .with(kind.terms().items, Raw::array(items.iter().map(AsRef::as_ref)))
            .with("ttlMs", u64::try_from(ttl.unwrap_or_default().as_millis()).unwrap_or(u64::MAX))
            .with("cacheScope", if public { "public" } else { "private" }))
    }

    /// A withheld tool is listed only if each screen that withholds it has a stand-in.
    fn listed_as<'a>(&self, kind: Kind, server: &Upstream, item: &'a Item, cx: &Context) -> Option<Cow<'a, Raw>> {
        if self.offers(kind, server, item, cx) {
            return Some(Cow::Borrowed(&item.definition));
        }
        let screens = self.0.screens.iter().filter(|_| kind == Kind::Tools);
        let withholding = screens.filter(|screen| screen.admit(server, item, &cx.caller).is_err());
        withholding.map(|screen| screen.stand_in(item)).collect::<Option<Vec<_>>>()?.pop().map(Cow::Owned)
    }

    /// Whether the caller is allowed the server's resources, or any of its tools.
    async fn may_use(&self, server: &Arc<Upstream>, cx: &Context) -> bool {
        let offers_any =
            |tools: Arc<Table>| tools.catalog.items().iter().any(|tool| self.offers(Kind::Tools, server, tool, cx));
        self.screen_resources(server, cx).is_ok() || server.part(Kind::Tools, cx).await.is_some_and(offers_any)
    }

    pub(super) async fn discover(&self, cx: &Context) -> Result<Response, Error> {
        // Any list can change, or be filled by a server that is still starting.
        let changing = json!({ "listChanged": true });
        let mut capabilities = json!({ "tools": changing, "resources": changing, "prompts": changing });
        let mut instructions = Vec::new();
        for (upstream, part) in self.servers().iter().zip(self.parts(Kind::Discovery, cx).await) {
            let Some(discovery) = part.as_deref().and_then(discovery) else { continue };
            unite(&mut capabilities, serde_json::to_value(discovery.capabilities)?);
            if let Some(text) = discovery.instructions.filter(|text| !text.trim().is_empty())
                && self.may_use(upstream, cx).await
            {
                instructions.push(match upstream.names.is_prefixed() {
                    true => format!("# Server `{}`\n\n{}", upstream.name(), text.trim()),
                    false => text,
                });
            }
        }
        let mut result = Response::new()
            .with("resultType", "complete")
            .with("supportedVersions", Raw::encode(&Version::ALL)?)
            .with("capabilities", capabilities)
            .with("ttlMs", 0u64)
            .with("cacheScope", "private")
            .with("_meta", Object::new().with(meta::SERVER_INFO, Raw::encode(&self.0.common.settings.client.info)?));
        if !instructions.is_empty() {
            result.insert("instructions", instructions.join("\n\n"));
        }
        Ok(result)
    }
}

pub(super) fn discovery(table: &Table) -> Option<DiscoverResult> {
    table.catalog.items().first()?.definition.decode().ok()
}

/// Adds what `more` offers to `all`.
pub(crate) fn unite(all: &mut Value, more: Value) {
    match (all, more) {
        (Value::Object(all), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| unite(all.entry(key).or_insert(Value::Null), value));
        }
        (all @ (Value::Null | Value::Bool(false)), more) => *all = more,
        _ => {}
    }
}
