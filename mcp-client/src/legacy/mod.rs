//! Presents a server of the revisions up to 2025-11-25 as one of 2026-07-28. No other module knows their ways.

mod listen;
mod parking;
mod session;

use std::sync::Arc;

use mcp_protocol::{
    ClientCapabilities, ErrorObject, InputRequired, Method, Object, Raw, Request, Response, Version,
    legacy::{Initialize, Ping, SetLevel, Subscribe, URL_ELICITATION_REQUIRED, Unsubscribe},
    meta,
    method::{CallTool, Discover, Elicit, GetPrompt, Listen, ReadResource},
};
use mcp_rpc::{Context, Error};

pub(crate) use self::parking::Ticket;
use self::{
    listen::Subscriptions,
    parking::Parking,
    session::{Session, uncached},
};
use crate::link::{Call, Link};

pub(crate) struct Legacy {
    session: Arc<Session>,
    discovery: Response,
    pub(crate) parking: Parking,
    subscriptions: Subscriptions,
}

impl Legacy {
    pub(crate) fn new(link: Arc<Link>, version: Version, initialized: &Response) -> Self {
        let mut capabilities = initialized.object("capabilities").unwrap_or_default();
        // The tasks of 2025-11-25 are not those of the later extension.
        capabilities.remove("tasks");
        let mut discovery = Object::new()
            .with("supportedVersions", Raw::array([&Version::LATEST.into()]))
            .with("capabilities", &capabilities);
        if let Some(instructions) = initialized.text("instructions") {
            discovery.insert("instructions", &*instructions);
        }
        if let Some(info) = initialized.object("serverInfo") {
            discovery.edit_meta(|meta| meta.insert(meta::SERVER_INFO, info));
        }
        Self {
            parking: Parking::new(link.clone()),
            session: Arc::new(Session::new(link, version, capabilities.decode().unwrap_or_default())),
            discovery: uncached(discovery),
            subscriptions: Subscriptions::default(),
        }
    }

    pub(crate) fn version(&self) -> Version {
        self.session.version
    }

    pub(crate) async fn call(&self, request: Request, cx: Context, call: Call) -> Result<Response, Error> {
        match &*request.method {
            Discover::NAME => Ok(self.discovery.clone()),
            Listen::NAME => Box::pin(self.subscriptions.listen(&self.session, call)).await,
            // 2026-07-28 has none of these, and they would change the session behind the adapter's back.
            Initialize::NAME | Ping::NAME | SetLevel::NAME | Subscribe::NAME | Unsubscribe::NAME => {
                Err(ErrorObject::method_not_found(&request.method).into())
            }
            CallTool::NAME | GetPrompt::NAME | ReadResource::NAME if self.may_ask(&request, &cx) => {
                Box::pin(self.call_that_may_ask(request, cx, call)).await
            }
            _ => self.session.request(request, cx.meta, call).await,
        }
    }

    /// A false match only takes the slower way.
    fn may_ask(&self, request: &Request, cx: &Context) -> bool {
        let takes_questions = ClientCapabilities::may_take_questions;
        self.session.link.options.capabilities.iter().any(|(name, _)| takes_questions(name))
            || cx.meta.get(meta::CLIENT_CAPABILITIES).is_some_and(|declared| takes_questions(declared.as_str()))
            || request.params.get(InputRequired::STATE).is_some()
    }

    async fn call_that_may_ask(&self, mut request: Request, mut cx: Context, call: Call) -> Result<Response, Error> {
        if cx.meta.get(meta::CLIENT_CAPABILITIES).is_none() {
            cx.meta.insert(meta::CLIENT_CAPABILITIES, &self.session.link.options.capabilities);
        }
        // Answers to other questions, such as for roots, may have come in between.
        let visited = request.params.object(InputRequired::RESPONSES).is_some_and(|it| it.get("visit-1").is_some());
        let outcome = if request.params.get(InputRequired::STATE).is_some() {
            self.parking.resume(&request, &cx, call).await
        } else {
            request.params.remove(InputRequired::RESPONSES);
            self.parking.start(self.session.clone(), request, &cx, call).await
        };
        match outcome {
            Err(Error::Rpc(error)) if error.code == URL_ELICITATION_REQUIRED && !visited => {
                visits(error.data.as_ref(), &cx).ok_or(error)?.to_response().map_err(Into::into)
            }
            outcome => outcome,
        }
    }
}

/// The pages that an error of 2025-11-25 wants visited before the request is sent again, as questions.
fn visits(data: Option<&Raw>, cx: &Context) -> Option<InputRequired> {
    cx.capabilities().elicitation?.url?;
    let pages: Vec<Object> = Object::split(data?).ok()?.get("elicitations")?.decode().ok()?;
    let questions = (1..).zip(pages).map(|(n, page)| (format!("visit-{n}"), Request::new(Elicit::NAME, page)));
    let asked = InputRequired { input_requests: Some(questions.collect()), ..InputRequired::default() };
    asked.input_requests.as_ref().is_some_and(|all| !all.is_empty()).then_some(asked)
}
