//! Checks the `Mcp-Param-*` headers that a tool's schema asks for, against a cached `tools/list`.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use hyper::HeaderMap;
use mcp_protocol::{ErrorObject, Object, headers::ParamHeader, meta, method::ListTools};
use mcp_rpc::{Context, Listing, Service, lock};

use super::stateless::expect;
use crate::{edge::Incoming, handler::contain_panic};

const FRESH_FOR: Duration = Duration::from_secs(10);
/// Calls of tools that do not exist cause at most one listing in this time.
const UNKNOWN_FOR: Duration = Duration::from_millis(250);
const MAX_CALLERS: usize = 1_000;

/// Kept for each caller, since lists may be private.
#[derive(Default)]
pub(super) struct ParamHeaders(Mutex<BTreeMap<String, Arc<Wanted>>>);

struct Wanted {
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
        let passes = cached.is_some_and(|known| match known.by_tool.get(&*tool) {
            Some(wanted) => known.taken.elapsed() < FRESH_FOR && check(wanted).is_ok(),
            None => known.taken.elapsed() < UNKNOWN_FOR,
        });
        if passes {
            return Ok(());
        }
        let known = Arc::new(Box::pin(Wanted::take(service, call)).await);
        let mut cache = lock(&self.0);
        if cache.len() >= MAX_CALLERS {
            cache.clear();
        }
        cache.insert(call.caller.key().into(), known.clone());
        known.by_tool.get(&*tool).map_or(Ok(()), check)
    }
}

impl Wanted {
    /// A list that fails leaves its tools unknown; the call itself will then say what is wrong.
    async fn take(service: &dyn Service, call: &Incoming) -> Self {
        let mut cx = Context { caller: call.caller.clone(), meta: call.meta.clone(), sink: None };
        cx.meta.remove(meta::PROGRESS_TOKEN);
        let tools = contain_panic(Listing::fetch::<ListTools>(service, &cx)).await.into_iter().flatten();
        let headers_of = |tool: Object| {
            Some((tool.text("name")?.into(), ParamHeader::all_in(tool.get("inputSchema")?).unwrap_or_default()))
        };
        Self { by_tool: tools.filter_map(headers_of).collect(), taken: Instant::now() }
    }
}
