//! Finds the server of a resource, whose URI stays as it is.

use std::sync::Arc;

use futures::future::{join, join_all};
use mcp_protocol::{ErrorObject, Object, Raw, Response};
use mcp_rpc::{Caller, Context, Error};

use super::{Router, invalid, merge::discovery};
use crate::{Kind, Upstream, upstream::Need};

/// Why a server is taken to have a resource, the weakest reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Claim {
    Template,
    /// It listed the URI, or named it in a result.
    Exact,
}

impl Router {
    /// The server that lists a URI, has named it in a result, or has a template for it. Failing that, the only one that
    /// has resources.
    pub async fn resource(&self, uri: &str, cx: &Context) -> Result<&Arc<Upstream>, Error> {
        let owner = self.owner(uri, cx).await?;
        self.screen_resources(owner, cx)?;
        Ok(owner)
    }

    pub(super) fn screen_resources(&self, server: &Upstream, cx: &Context) -> Result<(), ErrorObject> {
        let verdict = self.0.screens.iter().try_for_each(|screen| screen.admit_resources(server, &cx.caller));
        let name = server.name();
        verdict
            .map_err(|why| ErrorObject::new(ErrorObject::DENIED, format!("`{name}:resources` cannot be read: {why}")))
    }

    async fn owner(&self, uri: &str, cx: &Context) -> Result<&Arc<Upstream>, Error> {
        if let [only] = self.servers() {
            return Ok(only);
        }
        if let Some(upstream) = self.claimant(uri, cx).await? {
            return Ok(upstream);
        }
        let offers = self.servers().iter().zip(self.parts(Kind::Discovery, cx).await);
        let offers = offers.filter(|(_, part)| {
            part.as_deref().and_then(discovery).is_some_and(|server| server.capabilities.resources.is_some())
        });
        let candidates: Vec<_> = offers.map(|(upstream, _)| upstream).collect();
        if let [only] = candidates[..] {
            return Ok(only);
        }
        // The cache may be out of date.
        let lists = candidates.iter().flat_map(|upstream| {
            [Kind::Resources, Kind::Templates].map(|kind| upstream.table(kind, Need::Confirmed, cx))
        });
        join_all(lists.collect::<Vec<_>>()).await;
        self.claimant(uri, cx).await?.or(self.unprefixed()).ok_or_else(|| ErrorObject::resource_not_found(uri).into())
    }

    async fn claimant(&self, uri: &str, cx: &Context) -> Result<Option<&Arc<Upstream>>, Error> {
        let claims = join_all(self.servers().iter().map(|upstream| claim(upstream, uri, cx))).await;
        let best = claims.iter().copied().max().flatten();
        let mut claimants: Vec<_> =
            self.servers().iter().zip(claims).filter(|(_, claim)| claim.is_some() && *claim == best).collect();
        if claimants.len() > 1 {
            let names: Vec<_> = claimants.iter().map(|(upstream, _)| format!("`{}`", upstream.name())).collect();
            return Err(invalid(format!("Several servers have the resource {uri}: {}", names.join(", "))));
        }
        Ok(claimants.pop().map(|(upstream, _)| upstream))
    }
}

/// `uri` may also be a template, as in a request for completion.
pub(super) async fn claim(upstream: &Arc<Upstream>, uri: &str, cx: &Context) -> Option<Claim> {
    let (resources, templates) = join(upstream.part(Kind::Resources, cx), upstream.part(Kind::Templates, cx)).await;
    if upstream.has_named(uri, cx) || resources.iter().chain(&templates).any(|table| table.catalog.get(uri).is_some()) {
        return Some(Claim::Exact);
    }
    templates?.catalog.has_template_for(uri).then_some(Claim::Template)
}

/// Remembers the resources that a tool's or prompt's result links to or embeds. Most have none, and are not parsed.
pub(super) fn note_named(upstream: &Upstream, caller: &Caller, response: &Response) {
    let blocks = response.get("content").or_else(|| response.get("messages"));
    let Some(blocks) = blocks.filter(|blocks| blocks.as_str().contains(r#""uri""#)) else { return };
    let uri = |block: &Raw| {
        let within = |object: Object, key| object.object(key).unwrap_or(object);
        Some(["content", "resource"].into_iter().fold(Object::split(block).ok()?, within).text("uri")?.into_owned())
    };
    upstream.note_named(caller, blocks.items().unwrap_or_default().iter().filter_map(uri).collect());
}
