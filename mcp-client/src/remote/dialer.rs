//! Sends HTTP requests with their credentials, and keeps those from going astray.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use mcp_rpc::{Error, async_trait, root_cause};
use reqwest::{
    Method, RequestBuilder, Response, StatusCode,
    header::{AUTHORIZATION, HeaderMap, LOCATION, WWW_AUTHENTICATE},
    redirect::{Action, Attempt, Policy},
};
use tokio::sync::Mutex;
use url::Url;

use super::{Remote, is_loopback, origin};

const MAX_CHALLENGES: u32 = 3;
const MAX_REDIRECTS: usize = 5;

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Supplies the bearer tokens of a [`Remote`]. Its errors reach the caller as [`Error::Unauthorized`].
#[async_trait]
pub trait Authorizer: Send + Sync {
    /// The token for the next request, if there is one.
    async fn token(&self) -> Result<Option<String>, BoxError>;

    /// Reacts to a refusal. After `Ok`, the request is sent again with a new [`token`](Self::token).
    ///
    /// A connection makes one such call at a time, and at most three for a request.
    async fn challenged(&self, challenge: &Challenge) -> Result<(), BoxError>;
}

/// A server's refusal of a request's credentials.
#[derive(Clone)]
pub struct Challenge {
    /// 401 or 403.
    pub status: u16,
    /// All `WWW-Authenticate` headers, joined by commas.
    pub www_authenticate: String,
    /// The token that was refused.
    pub token: Option<String>,
    /// How often this request has been refused, from 1.
    pub attempt: u32,
}

impl fmt::Debug for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Challenge({} {})", self.status, self.www_authenticate)
    }
}

pub(super) struct Dialer {
    /// With an HTTP scheme, also for a WebSocket.
    pub(super) url: Url,
    client: reqwest::Client,
    headers: HeaderMap,
    authorizer: Option<Arc<dyn Authorizer>>,
    /// Whether others could read what is sent.
    exposed: bool,
    challenge_turn: Mutex<()>,
}

impl Dialer {
    pub(super) fn new(remote: &Remote) -> Result<Self, Error> {
        let mut url = remote.url.clone();
        _ = url.set_scheme(&remote.url.scheme().replace("ws", "http"));
        let builder = remote.client_for(&url).redirect(Policy::custom(within_origin));
        let builder = if url == remote.url { builder } else { builder.http1_only() };
        let dialer = Self {
            client: builder
                .build()
                .map_err(|error| Error::Unavailable(format!("no HTTP client: {}", causes(error))))?,
            headers: remote.headers.clone(),
            authorizer: remote.authorizer.clone().filter(|_| !remote.headers.contains_key(AUTHORIZATION)),
            exposed: url.scheme() == "http" && !is_loopback(&url) && !remote.plain_http,
            challenge_turn: Mutex::default(),
            url,
        };
        if !dialer.headers.is_empty() || !dialer.url.username().is_empty() || dialer.url.password().is_some() {
            dialer.check_privacy()?;
        }
        Ok(dialer)
    }

    /// Sends a request, and again after each challenge that the authorizer has met.
    pub(super) async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, Error> {
        let mut attempt = 0;
        loop {
            let token = self.token().await?;
            let request = self.request(method.clone(), url, headers.clone(), token.as_deref());
            let response = self.execute(if body.is_empty() { request } else { request.body(body.clone()) }).await?;
            let status = response.status();
            if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                return Ok(response);
            }
            let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
            let www_authenticate =
                challenges.map(|it| String::from_utf8_lossy(it.as_bytes())).collect::<Vec<_>>().join(", ");
            attempt += 1;
            let can_be_met =
                attempt <= MAX_CHALLENGES && (status == StatusCode::UNAUTHORIZED || !www_authenticate.is_empty());
            let Some(authorizer) = self.authorizer.as_ref().filter(|_| can_be_met) else {
                let message = format!("{} refused access (HTTP {status}) {www_authenticate}", origin(url));
                return Err(Error::Unauthorized(message.trim_end().into()));
            };
            self.check_privacy()?;
            let _turn = self.challenge_turn.lock().await;
            // Another request may have met the same challenge meanwhile.
            if self.token().await? == token {
                let challenge = Challenge { status: status.as_u16(), www_authenticate, token, attempt };
                authorizer.challenged(&challenge).await.map_err(unauthorized)?;
            }
        }
    }

    /// Sends a request that nobody waits for, and that is not worth a login.
    pub(super) async fn send_once(&self, method: Method, headers: HeaderMap) -> Result<Response, Error> {
        self.execute(self.request(method, &self.url, headers, self.token().await?.as_deref())).await
    }

    /// A transfer that failed, as an error that says whether the request can have arrived.
    pub(super) fn failure(&self, error: reqwest::Error) -> Error {
        if error.is_connect() || error.is_builder() {
            Error::Unavailable(format!("cannot reach {}: {}", origin(&self.url), causes(error)))
        } else {
            Error::Disconnected(format!("lost the connection to {}: {}", origin(&self.url), causes(error)))
        }
    }

    fn request(&self, method: Method, url: &Url, headers: HeaderMap, token: Option<&str>) -> RequestBuilder {
        let request = self.client.request(method, url.clone()).headers(self.headers.clone()).headers(headers);
        token.into_iter().fold(request, RequestBuilder::bearer_auth)
    }

    async fn execute(&self, request: RequestBuilder) -> Result<Response, Error> {
        let response = request.send().await.map_err(|error| self.failure(error))?;
        let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(target) = location.and_then(|location| response.url().join(location.to_str().ok()?).ok()) else {
            return Ok(response);
        };
        let (from, to, status) = (origin(&self.url), origin(&target), response.status());
        Err(Error::Unavailable(format!(
            "{from} redirects to {to} (HTTP {status}). Only 307 and 308 within an origin are followed: use the new URL"
        )))
    }

    async fn token(&self) -> Result<Option<String>, Error> {
        let Some(authorizer) = &self.authorizer else { return Ok(None) };
        let token = authorizer.token().await.map_err(unauthorized)?;
        token.iter().try_for_each(|_| self.check_privacy())?;
        Ok(token)
    }

    fn check_privacy(&self) -> Result<(), Error> {
        if !self.exposed {
            return Ok(());
        }
        let origin = origin(&self.url);
        Err(Error::Unauthorized(format!(
            "headers and tokens are not sent unencrypted to {origin}: use https or wss, or set allow_plain_http"
        )))
    }
}

/// The other redirects would turn a POST into a GET, or take headers and a session to another server.
fn within_origin(attempt: Attempt) -> Action {
    let keeps_method = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let stays = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
    if keeps_method && stays && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
}

fn unauthorized(error: BoxError) -> Error {
    Error::Unauthorized(error.to_string())
}

fn causes(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Fixed;

    #[async_trait]
    impl Authorizer for Fixed {
        async fn token(&self) -> Result<Option<String>, BoxError> {
            Ok(Some("secret".into()))
        }

        async fn challenged(&self, _: &Challenge) -> Result<(), BoxError> {
            Ok(())
        }
    }

    /// Goes through the steps before a request, and sends nothing.
    async fn would_send(remote: Remote) -> bool {
        let Ok(dialer) = Dialer::new(&remote) else { return false };
        dialer.token().await.is_ok()
    }

    #[tokio::test]
    async fn credentials_leave_the_machine_only_encrypted() {
        for (url, private) in [
            ("http://mcp.invalid", false),
            ("ws://mcp.invalid", false),
            ("http://localhost.invalid", false),
            ("wss://mcp.invalid", true),
            ("http://localhost", true),
            ("ws://[::1]", true),
        ] {
            let remote = Remote::new(url).unwrap();
            assert_eq!(would_send(remote.clone().header("x-key", "secret").unwrap()).await, private, "{url}");
            assert_eq!(would_send(remote.authorizer(Arc::new(Fixed))).await, private, "{url}");
        }
        assert!(!would_send(Remote::new("http://user:secret@mcp.invalid").unwrap()).await);
        let plain = Remote::new("http://mcp.invalid").unwrap();
        assert!(would_send(plain.clone()).await);
        assert!(would_send(plain.authorizer(Arc::new(Fixed)).allow_plain_http()).await);
    }
}
