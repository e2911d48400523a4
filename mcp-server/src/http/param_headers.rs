//! Checks the `Mcp-Param-*` headers that a tool's schema asks for, against a cached `tools/list`.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use hyper::HeaderMap;
use mcp_protocol::{ErrorObject, Method, Object, Request, headers::ParamHeader, meta, method::ListTools};
use mcp_rpc::{Context, Service, lock};

use super::stateless::expect;
use crate::{edge::Incoming, handler::contain_panic};

const FRESH_FOR: Duration = Duration::from_secs(10);
/// Calls of tools that do not exist cause at most one listing in this time.
const UNKNOWN_FOR: Duration = Duration::from_millis(250);
const MAX_CALLERS: usize = 1_000;
const MAX_PAGES: usize = 1_000;

/// Kept for each caller, since lists may be private.
#[derive(Default)]
pub(super) struct ParamHeaders(Mutex<BTreeMap<String, Arc<Listing>>>);

struct Listing {
    taken: Instant,
    by_tool: BTreeMap<String, Vec<ParamHeader>>,
}

impl ParamHeaders {
    pub(super) async fn check(
        &self,
        service: &dyn Service,
        fields: &HeaderMap,
        call: &Incoming,
    ) -> Result<(), ErrorObject> {
        let Some(tool) = call.request.params.text("name") else { return Ok(()) };
        let check = |wanted: &Vec<ParamHeader>| {
            let arguments = call.request.params.get("arguments");
            wanted.iter().try_for_each(|header| {
                expect(fields, header.name.as_str(), arguments.and_then(|json| header.value(json)).as_deref())
            })
        };
        let cached = lock(&self.0).get(call.caller.key()).cloned();
        let passes = cached.is_some_and(|listing| match listing.by_tool.get(&*tool) {
            Some(wanted) => listing.taken.elapsed() < FRESH_FOR && check(wanted).is_ok(),
            None => listing.taken.elapsed() < UNKNOWN_FOR,
        });
        if passes {
            return Ok(());
        }
        let listing = Arc::new(Box::pin(Listing::take(service, call)).await);
        let mut cache = lock(&self.0);
        if cache.len() >= MAX_CALLERS {
            cache.clear();
        }
        cache.insert(call.caller.key().into(), listing.clone());
        listing.by_tool.get(&*tool).map_or(Ok(()), check)
    }
}

impl Listing {
    /// A list that fails leaves its tools unknown; the call itself will then say what is wrong.
    async fn take(service: &dyn Service, call: &Incoming) -> Self {
        let mut cx = Context { caller: call.caller.clone(), meta: call.meta.clone(), sink: None };
        cx.meta.remove(meta::PROGRESS_TOKEN);
        let (mut by_tool, mut params) = (BTreeMap::new(), Object::new());
        for _ in 0..MAX_PAGES {
            let request = Request::new(ListTools::NAME, params.clone());
            let Ok(page) = contain_panic(service.call(request, cx.clone())).await else { break };
            let tools = page.get("tools").and_then(|tools| tools.items().ok()).unwrap_or_default();
            by_tool.extend(tools.iter().filter_map(|tool| {
                let tool = Object::split(tool).ok()?;
                Some((tool.text("name")?.into(), ParamHeader::all_in(tool.get("inputSchema")?).unwrap_or_default()))
            }));
            let Some(cursor) = page.get("nextCursor").filter(|cursor| !cursor.is_null()) else { break };
            params.insert("cursor", cursor.clone());
        }
        Self { taken: Instant::now(), by_tool }
    }
}
