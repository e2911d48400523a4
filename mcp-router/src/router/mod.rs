//! Many servers as one service.

mod builder;
mod listen;
mod merge;
mod named;
mod resources;
mod tasks;

use std::{sync::Arc, time::Duration};

use mcp_protocol::{
    ErrorObject, Method, Raw, Request, Response,
    method::{CallTool, Complete, Discover, GetPrompt, Listen, ReadResource},
    tasks::{CancelTask, GetTask, UpdateTask},
};
use mcp_rpc::{Context, Error, Service, async_trait, lock};
use tokio_util::{sync::DropGuard, task::TaskTracker};

pub use self::builder::Builder;
pub(crate) use self::merge::unite;
use crate::{
    Item, Kind, Screen, Upstream,
    upstream::{Common, Link},
};

/// Many servers as one [`Service`]. Clones share the servers, which stop when the last clone is dropped.
#[derive(Clone)]
pub struct Router(Arc<Inner>);

struct Inner {
    /// In the order of their names, those with a prefix first.
    upstreams: Vec<Arc<Upstream>>,
    common: Arc<Common>,
    /// The `tasks/cancel` requests on their way. A task outlives its connection, so a shutdown waits for them.
    cancellations: TaskTracker,
    /// The config's policies, then the builder's screens.
    screens: Vec<Arc<dyn Screen>>,
    /// Shared with the routers that reloading makes of this one.
    closing: Arc<DropGuard>,
}

/// Where a tool or prompt is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Route {
    /// The name under which it is listed.
    pub name: String,
    /// Its definition, as the running server gives it.
    pub definition: Raw,
    /// Its server's name.
    pub server: String,
    /// See [`Upstream::origin`].
    pub origin: String,
    /// See [`Upstream::is_trusted`].
    pub trusted: bool,
}

impl Router {
    /// A builder with no servers.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The servers.
    pub fn servers(&self) -> &[Arc<Upstream>] {
        &self.0.upstreams
    }

    /// Finds a tool by its listed name, by `server:tool`, or by a bare name that only one server has. It starts that
    /// server, so that nothing is decided on an outdated definition.
    pub async fn tool(&self, name: &str, cx: &Context) -> Result<Route, Error> {
        self.route(Kind::Tools, name, cx).await
    }

    /// Like [`tool`](Self::tool), for a prompt.
    pub async fn prompt(&self, name: &str, cx: &Context) -> Result<Route, Error> {
        self.route(Kind::Prompts, name, cx).await
    }

    /// Whether an item that [`Upstream::list`] gave is listed for this caller, as far as the policy goes.
    pub fn offers(&self, kind: Kind, server: &Upstream, item: &Item, cx: &Context) -> bool {
        self.screen(kind, server, item, cx).is_ok()
    }

    /// Fails if a router with the same servers has started this process, by way of any others. To serve would then
    /// start one more, without end.
    pub fn check_ancestry(&self) -> Result<(), ErrorObject> {
        lock(&self.0.common.ancestry).check()
    }

    /// Stops every server, and waits until their processes are gone.
    pub async fn shutdown(&self) {
        let Common { closing, tasks, .. } = &*self.0.common;
        self.0.cancellations.close();
        _ = tokio::time::timeout(Duration::from_secs(2), self.0.cancellations.wait()).await;
        closing.cancel();
        tasks.close();
        tasks.wait().await;
    }

    async fn route(&self, kind: Kind, name: &str, cx: &Context) -> Result<Route, Error> {
        self.0.common.hop.check(&cx.meta)?;
        let (upstream, item) = self.find(kind, name, cx).await?;
        let Item { name, definition, .. } = item;
        let (server, origin, trusted) = (upstream.name().into(), upstream.origin().into(), upstream.is_trusted());
        Ok(Route { name, definition, server, origin, trusted })
    }

    fn screen(&self, kind: Kind, server: &Upstream, item: &Item, cx: &Context) -> Result<(), String> {
        self.0.screens.iter().try_for_each(|screen| match kind {
            Kind::Tools => screen.admit(server, item, &cx.caller),
            Kind::Prompts => screen.admit_prompt(server, item, &cx.caller),
            Kind::Resources | Kind::Templates => screen.admit_resources(server, &cx.caller),
            Kind::Discovery => Ok(()),
        })
    }

    pub(crate) async fn answer(&self, request: Request, cx: Context) -> Result<Response, Error> {
        self.0.common.hop.check(&cx.meta)?;
        if request.is::<CallTool>() {
            return self.call_named(Kind::Tools, request, cx).await;
        }
        // Boxed, so that a tool call's future stays small.
        Box::pin(self.call_other(request, cx)).await
    }

    /// Forwards a call for a tool or prompt. Only its name is touched.
    async fn call_named(&self, kind: Kind, mut request: Request, cx: Context) -> Result<Response, Error> {
        // Go's JSON decoder ignores the case of keys, so its servers would run the tool that was not checked.
        if request.params.iter().any(|(key, _)| key != "name" && key.eq_ignore_ascii_case("name")) {
            return Err(invalid("`name` must be given once, in lower case".into()));
        }
        let (upstream, link, original) = self.target(kind, &required(&request.params, "name")?, &cx).await?;
        request.params.insert("name", original);
        forward(upstream, &link, request, cx).await
    }

    async fn complete(&self, mut request: Request, cx: Context) -> Result<Response, Error> {
        let reference = request.params.object("ref").unwrap_or_default();
        if let Some(uri) = reference.text("uri") {
            return start_and_forward(self.resource(&uri, &cx).await?, request, cx).await;
        }
        let (upstream, link, original) = self.target(Kind::Prompts, &required(&reference, "name")?, &cx).await?;
        request.params.insert("ref", reference.with("name", original));
        forward(upstream, &link, request, cx).await
    }

    async fn call_other(&self, request: Request, cx: Context) -> Result<Response, Error> {
        match &*request.method {
            Discover::NAME => self.discover(&cx).await,
            GetPrompt::NAME => self.call_named(Kind::Prompts, request, cx).await,
            Complete::NAME => self.complete(request, cx).await.or_else(no_completions),
            Listen::NAME => self.listen(&request, &cx).await,
            ReadResource::NAME => {
                let upstream = self.resource(&required(&request.params, "uri")?, &cx).await?;
                start_and_forward(upstream, request, cx).await
            }
            GetTask::NAME | UpdateTask::NAME | CancelTask::NAME => self.call_task(request, cx).await,
            method => match (Kind::ALL.into_iter().find(|kind| kind.terms().method == method), self.unprefixed()) {
                (Some(kind), _) => self.list(kind, &request, &cx).await,
                (None, Some(upstream)) => start_and_forward(upstream, request, cx).await,
                (None, None) => Err(ErrorObject::method_not_found(method).into()),
            },
        }
    }

    fn unprefixed(&self) -> Option<&Arc<Upstream>> {
        self.servers().iter().find(|upstream| !upstream.names.is_prefixed())
    }
}

#[async_trait]
impl Service for Router {
    async fn call(&self, request: Request, cx: Context) -> Result<Response, Error> {
        self.answer(request, cx).await
    }
}

async fn forward(upstream: &Upstream, link: &Link, request: Request, cx: Context) -> Result<Response, Error> {
    let caller = cx.caller.clone();
    let mut response = upstream.send(link, request, cx).await?;
    resources::note_named(upstream, &caller, &response);
    tasks::wrap_id(upstream, &mut response);
    Ok(response)
}

async fn start_and_forward(upstream: &Upstream, request: Request, cx: Context) -> Result<Response, Error> {
    forward(upstream, &*upstream.link(&cx).await?, request, cx).await
}

fn required<'a>(params: &'a mcp_protocol::Object, key: &str) -> Result<std::borrow::Cow<'a, str>, Error> {
    params.text(key).ok_or_else(|| invalid(format!("`{key}` must be a string")))
}

fn invalid(message: String) -> Error {
    ErrorObject::invalid_params(message).into()
}

/// The router offers completion if any of its servers does, so the others have none to give.
fn no_completions(error: Error) -> Result<Response, Error> {
    match error {
        Error::Rpc(answer) if answer.code == ErrorObject::METHOD_NOT_FOUND => {
            Ok(Response::new().with("completion", Raw::from_static(r#"{"values":[]}"#)))
        }
        other => Err(other),
    }
}
