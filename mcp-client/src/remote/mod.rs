//! A server at a URL.

mod dialer;
mod events;
mod http;
mod mirror;
mod streams;
mod websocket;

use std::{fmt, sync::Arc, time::Duration};

pub use dialer::{Authorizer, BoxError, Challenge};
use mcp_rpc::Error;
use reqwest::{
    Certificate, ClientBuilder, Response,
    header::{HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use url::Url;

use crate::{Options, link::OpenLink};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A server at an `http`, `https`, `ws` or `wss` URL.
///
/// Headers and tokens go to that URL's origin only, and are encrypted unless it is on this machine.
#[derive(Clone)]
pub struct Remote {
    url: Url,
    headers: HeaderMap,
    authorizer: Option<Arc<dyn Authorizer>>,
    certificates: Vec<Certificate>,
    sse: bool,
    plain_http: bool,
}

impl Remote {
    /// The server at `url`.
    pub fn new(url: &str) -> Result<Self, Error> {
        let url = Url::parse(url).map_err(|error| Error::Invalid(format!("bad URL: {error}")))?;
        if !matches!(url.scheme(), "http" | "https" | "ws" | "wss") {
            return Err(Error::Invalid(format!("bad URL: `{}` is not http, https, ws or wss", url.scheme())));
        }
        let (headers, certificates) = Default::default();
        Ok(Self { url, headers, authorizer: None, certificates, sse: false, plain_http: false })
    }

    /// The server's URL.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Adds a header to every request. It is treated as a secret.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, Error> {
        let name = HeaderName::try_from(name).map_err(|_| Error::Invalid("a header's name is not valid".into()))?;
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| Error::Invalid(format!("the value of the header `{name}` holds a control character")))?;
        value.set_sensitive(true);
        self.headers.append(name, value);
        Ok(self)
    }

    /// Gets bearer tokens from `authorizer`, unless an `Authorization` header is set.
    #[must_use]
    pub fn authorizer(self, authorizer: Arc<dyn Authorizer>) -> Self {
        Self { authorizer: Some(authorizer), ..self }
    }

    /// Trusts the certificate authorities of a PEM file, besides the system's.
    pub fn trust_pem(mut self, pem: &[u8]) -> Result<Self, Error> {
        let found = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
        self.certificates.extend(found.ok_or_else(|| Error::Invalid("the CA file holds no PEM certificate".into()))?);
        Ok(self)
    }

    /// Tries the HTTP+SSE transport of 2024-11-05 first, instead of last.
    #[must_use]
    pub fn sse(self) -> Self {
        Self { sse: true, ..self }
    }

    /// Lets headers and tokens go unencrypted to another machine, for a network that is trusted.
    #[must_use]
    pub fn allow_plain_http(self) -> Self {
        Self { plain_http: true, ..self }
    }

    #[cfg(feature = "oauth")]
    pub(crate) fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// An HTTP client for `url` that trusts what this server's does, and follows no redirect.
    pub(crate) fn client_for(&self, url: &Url) -> ClientBuilder {
        let builder = reqwest::Client::builder()
            .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(Policy::none())
            .referer(false);
        match (is_loopback(url), url.scheme()) {
            // Loading the system's certificates takes longer than a whole local call.
            (true, "http") => builder.no_proxy().tls_certs_only([]),
            (true, _) => builder.no_proxy().tls_certs_merge(self.certificates.clone()),
            (false, _) => builder.tls_certs_merge(self.certificates.clone()),
        }
    }

    pub(crate) async fn open(&self, options: &Options) -> Result<OpenLink, Error> {
        let dialer = dialer::Dialer::new(self)?;
        if self.url.scheme().starts_with("ws") {
            websocket::open(&dialer, options).await
        } else {
            http::Http::open(dialer, self.sse, options).await
        }
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(mcp_rpc::is_loopback)
}

/// A response's body, unless it is larger than `limit`.
pub(crate) async fn read_up_to(limit: usize, mut response: Response) -> reqwest::Result<Option<Vec<u8>>> {
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Ok(None);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// All that errors and logs say of a URL, whose path and query may hold a key.
fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Remote").field("origin", &origin(&self.url)).finish_non_exhaustive()
    }
}
