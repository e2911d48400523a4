//! Reads a request's body within the limits on its size, its time and the server's memory.

use std::{
    fmt::Display,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{StatusCode, body::Body};
use mcp_protocol::Malformed;
use tokio::time::{Instant, timeout_at};

use super::{HttpLimits, Refusal};

/// A body that arrives more slowly than this runs out of time.
const MIN_BYTES_PER_SECOND: f64 = 65_536.0;

pub(super) struct Bodies {
    pub(super) max_message_bytes: usize,
    pub(super) limits: HttpLimits,
    pub(super) held_bytes: Arc<AtomicUsize>,
}

/// A body that counts against the server's budget for as long as any span of it lives.
struct Held {
    bytes: Vec<u8>,
    total: Arc<AtomicUsize>,
}

impl Bodies {
    pub(super) async fn read(&self, body: impl Body<Data = Bytes, Error: Display>) -> Result<Bytes, Refusal> {
        let (mut body, start) = (pin!(body), Instant::now());
        let mut held = Held { bytes: Vec::new(), total: self.held_bytes.clone() };
        // An announced length refuses a body early, but reserves nothing: announcing costs the client nothing.
        self.check_size(usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX))?;
        while !body.is_end_stream() {
            let allowed =
                self.limits.read_timeout + Duration::from_secs_f64(held.bytes.len() as f64 / MIN_BYTES_PER_SECOND);
            let late = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "The body came too slowly (read_timeout)");
            let Some(frame) = timeout_at(start + allowed, body.frame()).await.map_err(late)? else { break };
            let frame =
                frame.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, format!("Broken body: {error}")))?;
            let Some(chunk) = frame.data_ref() else { continue };
            self.check_size(held.bytes.len() + chunk.len())?;
            held.bytes.extend_from_slice(chunk);
            let limit = self.limits.max_body_bytes;
            if held.total.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len() > limit {
                return Err(Refusal::overloaded(format!(
                    "The server holds {limit} bytes of requests (max_body_bytes)"
                )));
            }
        }
        Ok(Bytes::from_owner(held))
    }

    fn check_size(&self, bytes: usize) -> Result<(), Refusal> {
        if bytes <= self.max_message_bytes {
            return Ok(());
        }
        Err(Refusal::rpc(StatusCode::PAYLOAD_TOO_LARGE, Malformed::oversized(&[], &[], self.max_message_bytes).error))
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}
