//! Turns a server's config into its OAuth client.

use mcp_client::oauth::{OAuth, Settings};
use mcp_rpc::Error;

use crate::{config::Remote, connect::remote::endpoint};

impl Remote {
    /// The OAuth client that connections to this server use, with which to log in or out. It has no browser.
    /// `None` if OAuth is switched off.
    pub async fn authorizer(&self) -> Result<Option<OAuth>, Error> {
        self.authorizer_for(&endpoint(self).await?)
    }

    pub(crate) fn authorizer_for(&self, endpoint: &mcp_client::Remote) -> Result<Option<OAuth>, Error> {
        let has_own_token = self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        let Some(settings) = self.oauth.as_ref().filter(|_| !has_own_token) else { return Ok(None) };
        let settings = serde_path_to_error::deserialize::<_, Settings>(settings)
            .map_err(|error| Error::Unavailable(format!("`oauth.{}`: {}", error.path(), error.inner())))?;
        let oauth = OAuth::new(endpoint, settings);
        Ok(Some(match &self.logins {
            Some(logins) => oauth.store_in(&logins.folder).login_command(&logins.command),
            None => oauth,
        }))
    }
}
