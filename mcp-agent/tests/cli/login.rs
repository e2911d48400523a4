//! `login` and `logout`, on a machine with no browser.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use axum::{
    Json, Router,
    routing::{get, post},
};
use mcp_rpc::{Caller, async_trait};
use mcp_server::{
    Server,
    http::{Gate, Http, Parts, Refusal, StatusCode},
};
use reqwest::Url;
use serde_json::json;
use tokio::{net::TcpListener, runtime::Runtime};

use crate::User;

struct OneToken;

#[async_trait]
impl Gate for OneToken {
    async fn identify(&self, head: &Parts) -> Result<Caller, Refusal> {
        let known = head.headers.get("authorization").is_some_and(|value| value == "Bearer issued");
        known.then(Caller::default).ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, "who?"))
    }
}

/// A server that is its own authorization server. It runs for as long as the runtime does.
fn protected() -> (Runtime, String) {
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let metadata = json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/authorize"),
        "token_endpoint": format!("{origin}/token"),
        "registration_endpoint": format!("{origin}/register"),
        "code_challenge_methods_supported": ["S256"],
    });
    runtime.spawn(async {
        let server = Server::new("vault", "1").tool("open", "Opens", async || "opened");
        let routes = Router::new()
            .route("/.well-known/oauth-authorization-server", get(async || Json(metadata)))
            .route("/register", post(async || Json(json!({"client_id": "id"}))))
            .route("/token", post(async || Json(json!({"access_token": "issued"}))))
            .route_service("/mcp", Http::new(server).gate(OneToken).endpoint());
        axum::serve(listener, routes).await
    });
    (runtime, origin + "/mcp")
}

/// Runs the command, pastes nonsense and then the redirect, and gives the authorization request's query.
fn log_in(user: &User, args: &[&str]) -> HashMap<String, String> {
    let mut command = user.command(args);
    let mut login = command.arg("--no-browser").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(login.stderr.take().unwrap()).lines().map(Result::unwrap);
    let page = Url::parse(&lines.find(|line| line.starts_with("http")).unwrap()).unwrap();
    let query: HashMap<_, _> = page.query_pairs().into_owned().collect();
    let (redirect, state) = (&query["redirect_uri"], &query["state"]);
    write!(login.stdin.take().unwrap(), "what?\n {redirect}?code=c&state={state} \r\n").unwrap();
    assert!(lines.last().unwrap().starts_with("Logged in to "));
    assert!(login.wait().unwrap().success());
    query
}

#[test]
fn a_login_lasts_until_logout() {
    let (_runtime, url) = protected();
    let user = User::with(json!({"vault": {"url": url, "oauth": {"scopes": ["read"]}}}));
    let refused = || user.run(&["call", "vault:open"]).says(1, &["run `mcp-agent login vault`"]);

    refused();
    assert_eq!(log_in(&user, &["login", "vault", "--scope", "write"])["scope"], "read write");
    assert_eq!(user.output(&["call", "vault:open"]), "opened\n");
    user.run(&["logout", "vault"]).says(0, &["Logged out of vault"]);
    refused();
    user.run(&["logout", "vault"]).says(0, &["Not logged in"]);
}

#[test]
fn the_named_command_works_for_a_server_that_a_flag_chose() {
    let (_runtime, url) = protected();
    for flag in [["--server", &format!("vault={url}")], ["--config", "my servers.json"]] {
        let user = User::new();
        user.write("project/my servers.json", &json!({"mcpServers": {"vault": {"url": url}}}).to_string());
        let call = [&["call", "vault:open"], &flag[..]].concat();
        let error = user.run(&call).stderr;
        let command = error.split_once("`mcp-agent ").unwrap().1.split_once('`').unwrap().0;
        log_in(&user, &Vec::from_iter(shell_words::split(command).unwrap().iter().map(String::as_str)));
        assert_eq!(user.output(&call), "opened\n");
    }
}

#[test]
fn a_login_that_cannot_be_made_says_why() {
    let (_runtime, url) = protected();
    let user = User::with(json!({
        "local": {"command": "true"},
        "fixed": {"url": url, "headers": {"Authorization": "Bearer issued"}},
        "odd": {"url": url, "oauth": {"callbackPort": "many"}},
        "keyed": {"url": url, "oauth": {"grant": "client_credentials", "clientId": "id", "privateKeyFile": "key.pem"}},
    }));
    user.run(&["login", "local"]).says(2, &["it is a local command"]);
    user.run(&["login", "fixed"]).says(2, &["has an Authorization header"]);
    user.run(&["login", "odd"]).says(2, &["`oauth.callbackPort`"]);
    user.run(&["login", "keyed"]).says(1, &[user.path(User::CONFIG).with_file_name("key.pem").to_str().unwrap()]);
    if cfg!(target_os = "linux") {
        user.run(&["login", &url]).says(1, &["no browser and no terminal"]);
    }
}
