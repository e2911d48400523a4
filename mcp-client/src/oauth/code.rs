//! The authorization code grant, with PKCE.

use std::{collections::HashMap, future, time::Duration};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use url::Url;

use super::{
    Browser, Error, OAuth,
    callback::Callback,
    discovery::{Authority, Metadata},
    registration::{Registration, lists},
    scopes::Scopes,
    store::Login,
    token::nonce,
};

const PATIENCE: Duration = Duration::from_secs(10 * 60);

impl OAuth {
    /// Has the user approve `scopes` in the browser.
    pub(super) async fn ask_user(
        &self,
        browser: &dyn Browser,
        authority: &Authority,
        scopes: Scopes,
    ) -> Result<Login, Error> {
        let Authority { resource, metadata, .. } = authority;
        let mut page = authorization_endpoint(metadata)?;
        self.network.vet(&page).await?;

        // Asking for `offline_access` alone would replace the server's default scopes.
        let offline = !scopes.is_empty() && lists(&metadata.scopes_supported, "offline_access");
        let asked = scopes.union(&offline.then_some("offline_access").into_iter().collect());
        let callback = Callback::open(&self.settings).await?;
        let client = Registration::obtain(&self.network, &self.settings, metadata, &callback.uri, &asked).await?;
        let (state, verifier) = (nonce()?, nonce()?);
        page.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &client.client_id)
            .append_pair("redirect_uri", &callback.uri)
            .append_pair("state", &state)
            .append_pair("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier)))
            .append_pair("code_challenge_method", "S256")
            .extend_pairs(resource.iter().map(|resource| ("resource", resource)))
            .extend_pairs(asked.parameter().map(|scope| ("scope", scope)))
            // Without it, OpenID Connect ignores `offline_access`.
            .extend_pairs(offline.then_some(("prompt", "consent")));

        let redirect = await_redirect(browser, &page, &callback, &state).await.map_err(Error::Redirect)?;
        let code = code_in(&redirect, &state, metadata)?;
        let form = [
            ("grant_type", Some("authorization_code")),
            ("code", Some(&*code)),
            ("code_verifier", Some(&*verifier)),
            ("redirect_uri", Some(&*callback.uri)),
            ("resource", resource.as_deref()),
        ];
        let mut login = Login::new(authority, client, scopes);
        login.tokens = Some(self.token_client(&login).grant(&login.token_endpoint, &form).await?);
        Ok(login)
    }
}

fn authorization_endpoint(metadata: &Metadata) -> Result<Url, Error> {
    let lacks = |what| Error::Discovery(format!("the authorization server {:?} has no {what}", metadata.issuer));
    let endpoint = metadata.authorization_endpoint.clone().ok_or_else(|| lacks("authorization endpoint"))?;
    let pkce = lists(&metadata.code_challenge_methods_supported, "S256");
    if pkce { Ok(endpoint) } else { Err(lacks("PKCE: `code_challenge_methods_supported` must list S256")) }
}

async fn await_redirect(browser: &dyn Browser, page: &Url, callback: &Callback, state: &str) -> Result<Url, String> {
    let reported = async {
        match browser.visit(page).await.transpose() {
            Some(redirect) => redirect,
            None => future::pending().await,
        }
    };
    tokio::select! {
        redirect = reported => redirect.map_err(|error| error.to_string()),
        redirect = callback.receive(state) => redirect.map_err(|error| error.to_string()),
        () = tokio::time::sleep(PATIENCE) => Err("nobody approved it within ten minutes".into()),
    }
}

/// Checks `state` and `iss` (RFC 9207) before believing anything else in the redirect, an error included.
fn code_in(redirect: &Url, state: &str, metadata: &Metadata) -> Result<String, Error> {
    let mut query: HashMap<_, _> = redirect.query_pairs().into_owned().collect();
    let refuse = |reason: &str| Err(Error::Redirect(reason.into()));
    if query.get("state").is_none_or(|returned| returned != state) {
        return refuse("the redirect's `state` is not that of this login");
    }
    match query.get("iss") {
        Some(issuer) if *issuer != metadata.issuer => return refuse("the redirect's `iss` names another issuer"),
        None if metadata.authorization_response_iss_parameter_supported => {
            return refuse("the redirect lacks the `iss` that its issuer promises");
        }
        _ => {}
    }
    if let Some(code) = query.remove("error") {
        return Err(Error::Denied { code, description: query.remove("error_description") });
    }
    query.remove("code").map_or_else(|| refuse("the redirect has no `code`"), Ok)
}
