//! Editing the config of a gateway that serves.

use mcp_protocol::{ErrorObject, SubscriptionFilter, method::ToolsChanged};
use serde_json::json;

use crate::{
    ERAS, Home, config_of, eventually, refusal, speaking, text, tools,
    upstream::{Waiting, host, notes},
};

#[tokio::test]
async fn a_call_outlives_its_server_entry_and_clients_hear_of_the_change() {
    for era in ERAS {
        let old = notes();
        let waiting = Waiting::on(&old);
        let home = Home::with(config_of("old", &host(old).await));
        let client = speaking(era).connect(home.stdio()).await.unwrap();
        let filter = SubscriptionFilter { tools_list_changed: Some(true), ..SubscriptionFilter::default() };
        let mut changes = client.listen(filter).await.unwrap();
        let edit = async {
            waiting.started().await;
            let mut config = config_of("new", &host(notes()).await);
            config["policy"] = json!({ "deny": ["write"] });
            home.configure(config);
            assert!(changes.next().await.unwrap().is::<ToolsChanged>());
            assert_eq!(tools(&client).await, ["new__read"]);
            assert_eq!(refusal(&client, "new__write").await.code, ErrorObject::DENIED);
            waiting.release();
        };
        assert_eq!(tokio::join!(text(&client, "old__wait"), edit).0, "released");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_servers_that_changed_are_stopped() {
    use rustix::process::{Pid, test_kill_process};
    let Some(python) = test_support::program("python3") else { return };
    let script = test_support::workspace().join("mcp-router/tests/router/server.py");
    let entry = |setting: &str| json!({ "command": python, "args": [script, "."], "env": { "SETTING": setting } });
    let config = |setting| json!({ "mcpServers": { "kept": entry("same"), "edited": entry(setting) } });
    let gateway = Home::with(config("before")).serve(&[]).await;
    let client = gateway.client().await;
    let _subscribed = client.listen(SubscriptionFilter::lists()).await.unwrap();
    let (kept, edited) = (text(&client, "kept__pid").await, text(&client, "edited__pid").await);

    gateway.home.configure(config("after"));
    eventually(|| test_kill_process(Pid::from_raw(edited.parse().unwrap()).unwrap()).is_err()).await;
    assert_eq!(text(&client, "kept__pid").await, kept);
    assert!(text(&client, "edited__env").await.contains(r#""SETTING": "after""#));
}

#[tokio::test]
async fn a_broken_file_leaves_the_config_as_it_was() {
    let url = host(notes()).await;
    let gateway = Home::with(config_of("s", &url)).serve(&[]).await;
    let client = gateway.client().await;
    std::fs::write(gateway.home.path("config.json"), "{\n\"mcpServers\": {").unwrap();
    assert!(gateway.logged_after("the config stays as it was: ").await.starts_with("config.json, line 2"));
    assert_eq!(text(&client, "s__read").await, "read");

    gateway.home.configure(config_of("mended", &url));
    gateway.logged_after("Reloaded").await;
    assert_eq!(text(&client, "mended__read").await, "read");
}
