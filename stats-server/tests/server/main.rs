//! The server as its clients see it.

mod accuracy;
mod bootstrap;
mod process;
mod tools;

use mcp_server::{
    protocol::{CallToolResult, Object, Request, Response},
    rpc::{Context, Service},
};
use serde_json::{Value, json};

async fn request(method: &'static str, params: Value, cx: Context) -> Response {
    let params = Object::encode(&params).expect("an object");
    stats_server::server().call(Request::new(method, params), cx).await.expect("a result")
}

async fn call(tool: &str, arguments: Value) -> CallToolResult {
    let params = json!({ "name": tool, "arguments": arguments });
    request("tools/call", params, Context::default()).await.decode().expect("a tool's result")
}

/// The structured content of a call that must succeed.
async fn data(tool: &str, arguments: Value) -> Value {
    let result = call(tool, arguments).await;
    assert!(!result.failed(), "{}", result.text());
    result.structured_content.expect("structured content").decode().expect("JSON")
}

async fn assert_refused(tool: &str, arguments: Value, words: &[&str]) {
    let result = call(tool, arguments).await;
    assert!(result.failed() && words.iter().all(|word| result.text().contains(word)), "{}", result.text());
}
