//! What a server must have before it listens beyond loopback.

use std::net::SocketAddr;

use super::Http;
use crate::Error;

#[derive(Default)]
pub(super) struct Exposure {
    #[cfg(feature = "tls")]
    pub(super) tls: Option<crate::tls::Tls>,
    anonymous: bool,
    plain_http: bool,
}

impl Exposure {
    fn protects_tokens(&self) -> bool {
        #[cfg(feature = "tls")]
        if self.tls.is_some() {
            return true;
        }
        self.plain_http
    }
}

impl Http {
    /// Makes [`serve`](Self::serve) speak HTTPS and secure WebSocket only.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: crate::tls::Tls) -> Self {
        self.exposure.tls = Some(tls);
        self
    }

    /// Serves beyond loopback with no authentication, for use behind a proxy that authenticates.
    pub fn allow_anonymous(mut self, allow: bool) -> Self {
        self.exposure.anonymous = allow;
        self
    }

    /// Takes credentials beyond loopback with no TLS, for use behind a proxy that ends TLS.
    pub fn allow_plain_http(mut self, allow: bool) -> Self {
        self.exposure.plain_http = allow;
        self
    }

    pub(crate) fn check_exposure(&self, address: SocketAddr) -> Result<(), Error> {
        let authenticates = self.gate.as_ref().is_some_and(|gate| gate.authenticates());
        match authenticates {
            _ if address.ip().to_canonical().is_loopback() => Ok(()),
            false if !self.exposure.anonymous => Err(Error::Unauthenticated(address)),
            true if !self.exposure.protects_tokens() => Err(Error::Unencrypted(address)),
            _ => Ok(()),
        }
    }
}
