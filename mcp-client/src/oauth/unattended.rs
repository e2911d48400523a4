//! The grants that need no approval at the server's issuer: client credentials, and an identity provider's grant.

use super::{
    Error, Grant, OAuth, Settings, discovery::Metadata, registration::Registration, store::Login, token::Tokens,
};

impl OAuth {
    pub(super) fn is_unattended(&self) -> bool {
        self.settings.grant != Grant::AuthorizationCode
    }

    pub(super) fn unattended_client(&self, metadata: &Metadata) -> Result<Registration, Error> {
        let Settings { grant, client_id, client_secret, private_key, private_key_file, .. } = &self.settings;
        if *grant == Grant::ClientCredentials
            && client_secret.is_none()
            && private_key.is_none()
            && private_key_file.is_none()
        {
            return Err(needs("`oauth.clientSecret`, `oauth.privateKey` or `oauth.privateKeyFile`"));
        }
        Ok(Registration::known(client_id.as_ref().ok_or_else(|| needs("`oauth.clientId`"))?, metadata))
    }

    pub(super) async fn unattended_tokens(&self, login: &Login) -> Result<Tokens, Error> {
        let scope = login.scopes.parameter();
        let (grant_type, assertion) = match self.settings.grant {
            Grant::Enterprise => {
                ("urn:ietf:params:oauth:grant-type:jwt-bearer", Some(self.identity_grant(login).await?))
            }
            _ => ("client_credentials", None),
        };
        let form = [
            ("grant_type", Some(grant_type)),
            ("assertion", assertion.as_ref().map(|assertion| &*assertion.0)),
            ("resource", login.resource.as_deref()),
            // An identity grant holds the scopes that the provider allowed.
            ("scope", scope.as_deref().filter(|_| assertion.is_none())),
        ];
        self.token_client(login).grant(&login.token_endpoint, &form).await
    }
}

pub(super) fn needs(setting: &str) -> Error {
    Error::Settings(format!("this `oauth.grant` needs {setting}"))
}
