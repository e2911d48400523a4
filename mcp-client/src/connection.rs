//! A remote server as a service.

use std::{fmt, sync::Arc};

use mcp_protocol::{
    COMPLETE, ErrorObject, InputRequired, ListenParams, Object, RESULT_TYPE, Raw, Request, Response, Version, meta,
    method::{self, CallTool, ListTools, Listen},
};
use mcp_rpc::{Context, Error, Service, async_trait};
use tokio::time::{Instant, timeout};

use crate::{
    Listing, Options, Revision, Transport,
    client::Handlers,
    handshake::{Greeting, greet},
    legacy::{Legacy, Ticket},
    link::{Call, Clock, Feed, OpenLink},
};

/// A server of any revision as a [`Service`], which speaks 2026-07-28.
///
/// It never restarts its server, and never repeats a call that may have run. Clones share the connection. Dropping the
/// last one kills the server's processes at once; [`close`](Self::close) lets them exit first.
#[derive(Clone)]
pub struct Connection(Arc<Inner>);

struct Inner {
    link: OpenLink,
    legacy: Option<Legacy>,
    info: Raw,
    capabilities: Raw,
}

impl Connection {
    /// Starts or reaches the server, and agrees on a revision with it.
    pub async fn open(transport: impl Into<Transport>, options: Options) -> Result<Self, Error> {
        Self::open_with(transport.into(), options, None).await
    }

    pub(crate) async fn open_with(
        mut transport: Transport,
        options: Options,
        handlers: Option<Arc<Handlers>>,
    ) -> Result<Self, Error> {
        let started = Instant::now();
        let time_left = || options.start_timeout.saturating_sub(started.elapsed());
        let too_slow = || format!("the server did not answer within {:?} (start_timeout)", options.start_timeout);
        // Some servers hang up on a first message of the other era. They get a second start, with their own.
        let mut revision = options.revision;
        let mut second_try = transport.try_clone().zip(match revision {
            Revision::Only(_) => None,
            Revision::Hint(last) if last.is_legacy() => Some(Revision::Detect),
            Revision::Hint(_) | Revision::Detect => Some(Revision::Hint(Version::LATEST_LEGACY)),
        });
        loop {
            let opening = timeout(time_left(), Box::pin(transport.open(&options)));
            let link = opening.await.map_err(|_| Error::Unavailable(too_slow()))??;
            handlers.iter().for_each(|handlers| drop(link.handlers.set(handlers.clone())));
            let error = match timeout(time_left(), Box::pin(greet(&link, revision))).await {
                Ok(Ok(greeting)) => return Self::new(link, greeting),
                Ok(Err(Error::Disconnected(cause))) => Error::Unavailable(cause),
                Ok(Err(error)) => error,
                Err(_) => Error::Unavailable(link.child.iter().fold(too_slow(), |text, child| child.with_stderr(text))),
            };
            (transport, revision) = second_try.take().filter(|_| link.outbox.is_closed()).ok_or(error)?;
        }
    }

    fn new(link: OpenLink, greeting: Greeting) -> Result<Self, Error> {
        let legacy = match greeting {
            Greeting::Modern => None,
            Greeting::Legacy(version, result) => Some(Legacy::new(link.share(), version, &result)),
        };
        let (info, capabilities) = (Raw::encode(&link.options.info)?, Raw::from(&link.options.capabilities));
        Ok(Self(Arc::new(Inner { link, legacy, info, capabilities })))
    }

    /// The revision that the server speaks. Keep it for [`Revision::Hint`].
    pub fn version(&self) -> Version {
        self.0.legacy.as_ref().map_or(Version::LATEST, Legacy::version)
    }

    /// Whether the server speaks a revision with `initialize`.
    pub fn is_legacy(&self) -> bool {
        self.0.legacy.is_some()
    }

    /// Whether the connection takes no more calls.
    pub fn is_closed(&self) -> bool {
        self.0.link.outbox.is_closed()
    }

    /// Waits for the connection to end, and says why it did: for a process, its exit status and last stderr.
    pub async fn closed(&self) -> Error {
        self.0.link.ended().await
    }

    /// The last lines that the server's process wrote to stderr.
    pub fn stderr(&self) -> String {
        self.0.link.child.as_ref().map(|child| child.stderr()).unwrap_or_default()
    }

    /// Ends the connection for all clones, in a bounded time.
    ///
    /// A process has its input closed, then its group gets SIGTERM, then SIGKILL. An HTTP session is deleted.
    pub async fn close(&self) {
        self.0.link.close().await;
    }

    /// The legacy call that waits for the answer to `asked`. It is cancelled if it still waits when this is dropped.
    pub(crate) fn parked_call(&self, asked: &InputRequired) -> Option<Ticket> {
        Some(self.0.legacy.as_ref()?.parking.ticket(asked.request_state.clone()?))
    }

    async fn call_modern(&self, request: Request, mut meta: Object, call: Call) -> Result<Response, Error> {
        let Inner { link, info, capabilities, .. } = &*self.0;
        meta.insert(meta::PROTOCOL_VERSION, Version::LATEST);
        for (key, default) in [(meta::CLIENT_INFO, info), (meta::CLIENT_CAPABILITIES, capabilities)] {
            if meta.get(key).is_none() {
                meta.insert(key, default.clone());
            }
        }
        if request.is::<Listen>() {
            meta.remove(meta::PROGRESS_TOKEN);
            let mut result = link.request(request, meta, call).await?;
            result.edit_meta(|meta| drop(meta.remove(meta::SUBSCRIPTION_ID)));
            return Ok(result);
        }
        match &link.carrier {
            Some(carrier) if request.is::<ListTools>() => {
                let mut page = link.request(request, meta, call).await?;
                carrier.screen_tools(&mut page);
                Ok(page)
            }
            Some(_) if request.is::<CallTool>() => {
                match link.request(request.clone(), meta.clone(), call.clone()).await {
                    // The tool wants arguments mirrored in headers, and only its listing says which.
                    Err(Error::Rpc(error)) if error.code == ErrorObject::HEADER_MISMATCH => {
                        let cx = Context { meta: meta.clone(), ..Context::default() };
                        Box::pin(Listing::fetch::<ListTools>(self, &cx)).await?;
                        link.request(request, meta, Call { clock: Some(Clock::start()), ..call }).await
                    }
                    outcome => outcome,
                }
            }
            _ => link.request(request, meta, call).await,
        }
    }
}

#[async_trait]
impl Service for Connection {
    async fn call(&self, request: Request, cx: Context) -> Result<Response, Error> {
        let mut call = Call { feed: Feed::of(&cx), ..Call::default() };
        if request.is::<Listen>() {
            let invalid = |error: serde_json::Error| ErrorObject::invalid_params(error.to_string());
            call.filter = Some(Box::new(request.params.decode::<ListenParams>().map_err(invalid)?.notifications));
        } else {
            call.clock = Some(Clock::start());
            // Listing sets nothing going that is a caller's own, and routers do it for nobody in particular.
            call.counted = !method::is_listing(&request.method);
        }
        if call.counted {
            self.0.link.callers.count(&cx.caller);
        }
        let mut result = match &self.0.legacy {
            Some(legacy) => legacy.call(request, cx, call).await?,
            None => self.call_modern(request, cx.meta, call).await?,
        };
        if result.get(RESULT_TYPE).is_none() {
            result.insert(RESULT_TYPE, COMPLETE);
        }
        Ok(result)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Connection").field("version", &self.version()).field("closed", &self.is_closed()).finish()
    }
}
