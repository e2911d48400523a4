//! The server as its clients see it, with a mock in Open-Meteo's place.

mod failures;
mod forecast;
mod places;

use std::process::Stdio;

use mcp_server::{
    protocol::{CallToolResult, Object, Request},
    rpc::{Context, Service},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

struct Mock {
    url: String,
    _process: Child,
}

impl Mock {
    async fn start() -> Option<Self> {
        let mut python = Command::new(test_support::program("python3")?);
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mock_open_meteo.py"));
        let mut process = python.stdout(Stdio::piped()).kill_on_drop(true).spawn().expect("Python starts");
        Some(Self { url: first_line(&mut process).await, _process: process })
    }
}

async fn first_line(process: &mut Child) -> String {
    let mut lines = BufReader::new(process.stdout.as_mut().expect("a pipe")).lines();
    lines.next_line().await.ok().flatten().expect("a line")
}

fn call_params(arguments: Value) -> Value {
    json!({ "name": "get_weather", "arguments": arguments })
}

async fn get_weather(server: &impl Service, arguments: Value) -> CallToolResult {
    let request = Request::new("tools/call", Object::encode(&call_params(arguments)).expect("an object"));
    server.call(request, Context::default()).await.expect("a result").decode().expect("a tool's result")
}

/// The message of a call that must fail.
async fn failure(server: &impl Service, arguments: Value) -> String {
    let result = get_weather(server, arguments).await;
    assert!(result.failed(), "{}", result.text());
    result.text()
}
