//! A line of JSON for each call.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use mcp_protocol::{
    Raw,
    method::{self, Complete, ReadResource},
};
use serde::Serialize;

use super::{Call, Observer, Outcome};
use crate::files::open_private;

const FORMAT: u32 = 1;

/// Appends a line of JSON to a file for each call, before its caller gets the answer. Lists and completions are left
/// out, and so are results and error messages, which may quote the arguments.
#[derive(Debug)]
pub struct AuditLog {
    path: PathBuf,
    file: File,
    with_arguments: bool,
    failing: AtomicBool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    version: u32,
    time: String,
    caller: &'a str,
    method: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<i64>,
    duration_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a Raw>,
}

impl AuditLog {
    /// Opens a file for appending, which other processes may do too. A new one is private to the user.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let file = open_private(path.as_ref(), File::options().create(true).append(true))?;
        Ok(Self { path: path.as_ref().into(), file, with_arguments: false, failing: AtomicBool::new(false) })
    }

    /// Whether the lines hold the calls' arguments, with any secrets in them.
    #[must_use]
    pub fn with_arguments(self, with_arguments: bool) -> Self {
        Self { with_arguments, ..self }
    }

    fn write(&self, call: &Call) -> io::Result<()> {
        let mut line = serde_json::to_vec(&Line {
            version: FORMAT,
            time: humantime::format_rfc3339_millis(call.started).to_string(),
            caller: call.caller.principal().map_or(call.caller.key(), |principal| &principal.id),
            method: call.method(),
            name: call.name(),
            outcome: call.outcome.as_str(),
            code: if let Outcome::Error(code) = call.outcome { Some(code) } else { None },
            duration_ms: call.duration.as_micros() as f64 / 1000.0,
            traceparent: call.traceparent.as_deref(),
            arguments: call.request.params.get("arguments").filter(|_| self.with_arguments),
        })?;
        // Arguments may be pretty-printed. In valid JSON a line break can only be space between tokens.
        line.retain(|byte| !b"\r\n".contains(byte));
        line.push(b'\n');
        (&self.file).write_all(&line)
    }
}

impl Observer for AuditLog {
    fn ended(&self, call: &Call) {
        let is_list = method::is_cacheable(call.method()) && !call.request.is::<ReadResource>();
        if is_list || call.request.is::<Complete>() {
            return;
        }
        let written = self.write(call);
        if let (false, Err(error)) = (self.failing.swap(written.is_err(), Relaxed), written) {
            tracing::error!("calls are missing from the audit log {}: {error}", self.path.display());
        }
    }
}
