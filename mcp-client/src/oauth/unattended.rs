//! The grants that need no user: client credentials, and enterprise-managed authorization.

use super::{
    Error, Grant, OAuth, Secret, Settings,
    discovery::Metadata,
    registration::Registration,
    settings::inline_or_file,
    store::Login,
    token::{TokenClient, Tokens},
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
            ("resource", Some(&*login.resource)),
            // An identity grant holds the scopes that the provider allowed.
            ("scope", scope.as_deref().filter(|_| assertion.is_none())),
        ];
        self.token_client(login).grant(&login.token_endpoint, &form).await
    }

    /// Exchanges the user's sign-on for an ID-JAG, at the identity provider (RFC 8693).
    async fn identity_grant(&self, login: &Login) -> Result<Secret, Error> {
        let provider = self.settings.identity_provider.as_ref().ok_or_else(|| needs("`oauth.identityProvider`"))?;
        let sign_on = inline_or_file(provider.assertion.as_ref(), provider.assertion_file.as_ref())?
            .ok_or_else(|| needs("`assertion` or `assertionFile` in `oauth.identityProvider`"))?;
        let sign_on_type =
            format!("urn:ietf:params:oauth:token-type:{}", if provider.saml { "saml2" } else { "id_token" });
        let metadata = Metadata::of(&self.network, &provider.issuer).await?;
        let scope = login.scopes.parameter();
        let form = [
            ("grant_type", Some("urn:ietf:params:oauth:grant-type:token-exchange")),
            ("requested_token_type", Some("urn:ietf:params:oauth:token-type:id-jag")),
            ("audience", Some(&*login.issuer)),
            ("resource", Some(&*login.resource)),
            ("scope", scope.as_deref()),
            ("subject_token", Some(&*sign_on)),
            ("subject_token_type", Some(&*sign_on_type)),
        ];
        let client = TokenClient {
            network: &self.network,
            issuer: &metadata.issuer,
            registration: &Registration::known(&provider.client_id, &metadata),
            settings: &Settings { client_secret: provider.client_secret.clone(), ..Settings::default() },
        };
        Ok(client.grant(&metadata.token_endpoint, &form).await?.access)
    }
}

fn needs(setting: &str) -> Error {
    Error::Settings(format!("this `oauth.grant` needs {setting}"))
}
