//! `requestState`: what a call remembers between rounds, kept by the client, who can neither read nor change it.

use std::{
    mem,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use chacha20poly1305::{
    Key, KeyInit, XChaCha20Poly1305, XNonce,
    aead::{Aead, Generate, Payload},
};
use mcp_protocol::{
    ErrorObject, InputRequired, Method, Object, Request, Response,
    method::{CallTool, GetPrompt, ReadResource},
};
use mcp_rpc::lock;
use serde_json::{Value, json};

use super::{Dialogue, Memory};
use crate::{Context, Server};

/// Part of what is authenticated, so that a state of another layout is refused.
const FORMAT_VERSION: u32 = 1;

#[derive(Clone)]
pub(crate) struct Seal {
    /// Random, and made on first use, unless it was configured.
    key: Arc<OnceLock<Key>>,
    lifetime: Duration,
}

impl Default for Seal {
    fn default() -> Self {
        Self { key: Arc::default(), lifetime: Duration::from_secs(15 * 60) }
    }
}

impl Server {
    /// Sets the secret that seals the state between a question and its answer. By default each process makes its own.
    #[must_use]
    pub fn state_key(self, key: [u8; 32]) -> Self {
        self.configure(|settings| settings.seal.key = Arc::new(Key::from(key).into()))
    }

    /// Sets how long a client has to answer a question. The default is 15 minutes.
    #[must_use]
    pub fn state_lifetime(self, lifetime: Duration) -> Self {
        self.configure(|settings| settings.seal.lifetime = lifetime)
    }
}

impl Seal {
    /// Gives the handler's context the answers and the state that came with the request.
    pub(crate) fn resume(&self, request: &Request, cx: &Context) -> Result<(), ErrorObject> {
        if let Some(state) = request.params.get(InputRequired::STATE).filter(|state| !state.is_null()) {
            let opened = state.as_text().and_then(|state| self.open(&state, &binding(request, cx)));
            let (_, memory) = opened.filter(|(expires, _)| *expires > SystemTime::now()).ok_or_else(|| {
                ErrorObject::invalid_params("`requestState` has expired, or was not issued for this caller and request")
            })?;
            lock(&cx.0.dialogue).memory = memory;
        }
        if let Some(answers) = request.params.get(InputRequired::RESPONSES) {
            let invalid = |error| ErrorObject::invalid_params(format!("Invalid `inputResponses`: {error}"));
            lock(&cx.0.dialogue).offered = Object::split(answers).map_err(invalid)?;
        }
        Ok(())
    }

    /// The `input_required` result, if the handler left questions open.
    pub(crate) fn suspend(&self, request: &Request, cx: &Context) -> Option<Result<Response, ErrorObject>> {
        let mut dialogue = lock(&cx.0.dialogue);
        if dialogue.open.is_empty()
            || !matches!(&*request.method, CallTool::NAME | GetPrompt::NAME | ReadResource::NAME)
        {
            return None;
        }
        let Dialogue { memory, open, .. } = mem::take(&mut *dialogue);
        let result = self.seal(&memory, &binding(request, cx)).and_then(|state| {
            let asking = InputRequired { input_requests: Some(open), request_state: Some(state), ..Default::default() };
            asking.to_response().ok()
        });
        Some(result.ok_or_else(|| ErrorObject::internal("The call's state could not be sealed")))
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(self.key.get_or_init(Key::generate))
    }

    fn seal(&self, memory: &Memory, binding: &str) -> Option<String> {
        let plain = serde_json::to_vec(&(SystemTime::now().checked_add(self.lifetime)?, memory)).ok()?;
        let nonce = XNonce::generate();
        let sealed = self.cipher().encrypt(&nonce, Payload { msg: &plain, aad: binding.as_bytes() }).ok()?;
        Some(BASE64.encode([&nonce[..], &sealed].concat()))
    }

    fn open(&self, state: &str, binding: &str) -> Option<(SystemTime, Memory)> {
        let bytes = BASE64.decode(state).ok()?;
        let (nonce, sealed) = bytes.split_at_checked(size_of::<XNonce>())?;
        let payload = Payload { msg: sealed, aad: binding.as_bytes() };
        serde_json::from_slice(&self.cipher().decrypt(nonce.try_into().ok()?, payload).ok()?).ok()
    }
}

/// What a state is valid for. A client may order and space its JSON differently when it repeats the request.
fn binding(request: &Request, cx: &Context) -> String {
    let subject = ["name", "uri", "arguments"]
        .map(|key| request.params.get(key).map(|json| json.decode().unwrap_or_else(|_| Value::from(json.as_str()))));
    let mut binding = json!([FORMAT_VERSION, cx.caller.key(), request.method, subject]);
    binding.sort_all_objects();
    binding.to_string()
}
